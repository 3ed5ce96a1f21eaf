//! Measures a schema's depth without recursion, before the `parquet` crate walks it with.

use thrift::protocol::{TCompactInputProtocol, TInputProtocol, TType};

use super::damage::guarded;
use crate::{
    error::{Error, Result},
    table::MAX_NESTING,
};

/// The fields' numbers in parquet.thrift.
const SCHEMA: i16 = 2;
const NUM_CHILDREN: i16 = 5;
/// A list or a map takes two levels, and the root one.
const MAX_LEVELS: usize = 2 * MAX_NESTING + 1;

pub fn check(footer: &[u8]) -> Result<()> {
    if guarded(|| is_too_deep(&mut TCompactInputProtocol::new(footer)))? {
        return Err(Error::data(format!("the Parquet file nests deeper than the limit of {MAX_NESTING} levels")));
    }
    Ok(())
}

fn is_too_deep(footer: &mut dyn TInputProtocol) -> thrift::Result<bool> {
    footer.read_struct_begin()?;
    loop {
        let field = footer.read_field_begin()?;
        match field.id {
            Some(SCHEMA) => break,
            _ if field.field_type == TType::Stop => return Ok(false),
            _ => footer.skip(field.field_type)?,
        }
    }
    // How many children each enclosing group has still to come.
    let mut open: Vec<i32> = Vec::new();
    for _ in 0..footer.read_list_begin()?.size {
        while open.pop_if(|left| *left == 0).is_some() {}
        if let Some(left) = open.last_mut() {
            *left -= 1;
        }
        open.extend(children(footer)?.filter(|count| *count > 0));
        if open.len() > MAX_LEVELS {
            return Ok(true);
        }
    }
    Ok(false)
}

fn children(element: &mut dyn TInputProtocol) -> thrift::Result<Option<i32>> {
    let mut count = None;
    element.read_struct_begin()?;
    loop {
        let field = element.read_field_begin()?;
        match field.id {
            _ if field.field_type == TType::Stop => return element.read_struct_end().map(|()| count),
            Some(NUM_CHILDREN) => count = Some(element.read_i32()?),
            _ => element.skip(field.field_type)?,
        }
    }
}
