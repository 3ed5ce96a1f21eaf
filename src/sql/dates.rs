//! Athena's `year`, `month`, `day`, `hour`, `date` and `from_unixtime`, and casts to dates and timestamps. All read text as
//! a cell is read, so `2002/4/1` and the table's formats and zone work.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::{array::ArrayRef, datatypes::DataType};
use datafusion::{
    common::plan_err,
    error::{DataFusionError, Result as Planned},
    logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility},
};

use crate::{
    error::{Error, Result},
    table::{Column, DatePart, Spelling, TimeFormat, Type},
    values::{
        Parser,
        cast::{self, Caster},
        derive,
    },
};

pub fn functions(spelling: &Spelling) -> impl Iterator<Item = Arc<ScalarUDF>> {
    let formats = [&spelling.timestamp_formats[..], &spelling.date_formats].concat();
    let spelling = Spelling { timestamp_formats: formats, ..spelling.clone() };
    let names = ["year", "month", "day", "hour", "date", "timestamp", "try_date", "try_timestamp", "from_unixtime"];
    names.into_iter().map(move |name| {
        let part = DatePart::named(name.trim_start_matches("try_"));
        let signature = Signature::any(1, Volatility::Immutable);
        let mut spelling = spelling.clone();
        if name == "from_unixtime" {
            spelling.timestamp_formats = vec![TimeFormat::EpochSeconds];
            spelling.round = true;
        }
        Arc::new(PartOf { name, part, spelling, signature }.into())
    })
}

pub fn cast_name(is_date: bool, is_try: bool) -> &'static str {
    match (is_date, is_try) {
        (true, false) => "date",
        (true, true) => "try_date",
        (false, false) => "timestamp",
        (false, true) => "try_timestamp",
    }
}

#[derive(Debug)]
struct PartOf {
    name: &'static str,
    /// Absent for the whole timestamp.
    part: Option<DatePart>,
    spelling: Spelling,
    signature: Signature,
}

impl PartOf {
    fn result_type(&self) -> Type {
        match self.part {
            None => Type::Timestamp,
            Some(DatePart::Date) => Type::Date,
            Some(_) => Type::BigInt,
        }
    }

    fn of(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let caster = Caster { parser: Parser::new(&self.spelling, None), rounds_floats: false };
        let moments = caster.convert(values, &Type::Timestamp)?;
        let Some((row, cause)) = moments.bad.first().filter(|_| !self.name.starts_with("try_")) else {
            return self
                .part
                .map_or(Ok(moments.array.clone()), |part| derive(part, &moments.array, &self.result_type()));
        };
        let value = cast::describe(values, *row as usize).unwrap_or_default();
        let column = Column::plain("", Type::Timestamp);
        let (reason, fix) = cause.explain(Some(&column), &value, &self.spelling);
        let fix = fix.filter(|fix| !fix.property.starts_with("hivedrop.column."));
        Err(Error::data(format!("the query failed on a date or time: {reason}")).with_value(value).with_fix(fix))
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
