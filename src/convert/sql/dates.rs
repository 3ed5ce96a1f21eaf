//! Athena's `year`, `month`, `day`, `hour` and `date`. They read text as a cell is read, so `2002/4/1` works.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::datatypes::DataType;
use datafusion::{
    common::plan_err,
    error::{DataFusionError, Result as Planned},
    logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility},
};

use crate::{
    convert::{
        assemble::derive,
        values::{
            Parser,
            cast::{self, Caster},
        },
    },
    error::{Error, Result},
    table::{Column, DatePart, Origin, Spelling, Type},
};

pub fn functions(spelling: &Spelling) -> impl Iterator<Item = Arc<ScalarUDF>> {
    let formats = [&spelling.timestamp_formats[..], &spelling.date_formats].concat();
    let spelling = Spelling { timestamp_formats: formats, ..spelling.clone() };
    ["year", "month", "day", "hour", "date"].into_iter().filter_map(move |name| {
        let (part, signature) = (DatePart::named(name)?, Signature::any(1, Volatility::Immutable));
        Some(Arc::new(PartOf { name, part, spelling: spelling.clone(), signature }.into()))
    })
}

#[derive(Debug)]
struct PartOf {
    name: &'static str,
    part: DatePart,
    spelling: Spelling,
    signature: Signature,
}

impl PartOf {
    fn result_type(&self) -> Type {
        if self.part == DatePart::Date { Type::Date } else { Type::BigInt }
    }

    fn of(&self, values: &arrow::array::ArrayRef) -> Result<arrow::array::ArrayRef> {
        let caster = Caster { parser: Parser::new(&self.spelling, None), rounds_floats: false };
        let moments = caster.convert(values, &Type::Timestamp)?;
        let Some((row, cause)) = moments.bad.first() else {
            return derive(self.part, &moments.array, &self.result_type());
        };
        let value = cast::describe(values, *row as usize).unwrap_or_default();
        let column = Column { name: String::new(), ty: Type::Timestamp, origin: Origin::OwnName, format: None };
        let (reason, fix) = cause.explain(Some(&column), &value, &self.spelling);
        let fix = fix.filter(|fix| !fix.property.starts_with("hivedrop.column."));
        Err(Error::data(format!("the query failed in {}(): {reason}", self.name)).with_value(value).with_fix(fix))
    }
}

// One query has one spelling.
impl PartialEq for PartOf {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for PartOf {}

impl Hash for PartOf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for PartOf {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Planned<DataType> {
        match arguments {
            [from] if cast::can_become(from, &Type::Timestamp) => Ok(self.result_type().arrow()),
            _ => plan_err!("{}() takes a date, a timestamp or text", self.name),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Planned<ColumnarValue> {
        let parts = self.of(&call.args[0].to_array(call.number_rows)?);
        parts.map(ColumnarValue::Array).map_err(|error| DataFusionError::External(error.into()))
    }
}
