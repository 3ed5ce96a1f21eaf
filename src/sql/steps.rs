//! The steps before and after DataFusion's aggregates that give them Athena's types and answers.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, new_null_array},
    compute::{cast, is_not_null, kernels::zip::zip, nullif},
    datatypes::{DataType, Decimal256Type, Float64Type, Int64Type, i256},
    row::{RowConverter, SortField},
};
use datafusion::{
    common::plan_err,
    error::{DataFusionError, Result as Planned},
    logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility},
};

use super::{
    formula::type_of,
    scalar::{self, Checked, Context, Node, Range, Ty, Value},
};

/// Room for any sum of 38-digit numbers, after the ten digits that DataFusion adds.
const SUMMAND_DIGITS: u8 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// NULL unless it is true.
    IfTrue,
    UnlessNan,
    AsDouble,
    /// Never NULL.
    Present,
    /// The first, unless the second is 0.
    IfCounted,
    /// The first, or else the second.
    Either,
    /// The first where the second is not NULL, or else the third.
    OrDefault,
    /// In a type whose sum cannot wrap around.
    Summand,
    /// From a sum of summands, and one of the numbers.
    Total,
    /// From those, and their count.
    Mean,
    /// A value and a key, as bytes that sort by the key.
    PackForMin,
    PackForMax,
    /// The value again, given one of its type.
    Unpack,
}

use Step::*;

impl Step {
    /// Messages show these, so each says what the user wrote.
    pub fn name(self) -> &'static str {
        match self {
            IfTrue => "count_if argument",
            UnlessNan => "min or max argument",
            AsDouble => "deviation argument",
            Present => "lag or lead row",
            IfCounted => "min or max of a frame",
            Either => "min or max result",
            OrDefault => "lag or lead default",
            Summand => "sum or avg argument",
            Total => "sum result",
            Mean => "avg result",
            PackForMin => "min_by arguments",
            PackForMax => "max_by arguments",
            Unpack => "min_by or max_by result",
        }
    }
}

pub fn functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    [
        IfTrue, UnlessNan, AsDouble, Present, IfCounted, Either, OrDefault, Summand, Total, Mean, PackForMin,
        PackForMax, Unpack,
    ]
    .into_iter()
    .map(|step| Arc::new(Function { step, signature: Signature::variadic_any(Volatility::Immutable) }.into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    step: Step,
    signature: Signature,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.step.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Planned<DataType> {
        let ty = type_of(&arguments[usize::from(matches!(self.step, Total | Mean | Unpack))])?;
        Ok(match (self.step, &ty) {
            (IfTrue, Ty::Boolean) | (Present, _) => DataType::Boolean,
            // DataFusion asks this of a correlated subquery that finds no row.
            (Total | Mean, Ty::Null) => DataType::Null,
            (UnlessNan | IfCounted | Either | Unpack, _) if !matches!(ty, Ty::Nested(_)) => ty.arrow(),
            (OrDefault, _) if let Some(common) = ty.common(&type_of(&arguments[2])?) => common.arrow(),
            (Summand, _) if let Some((_, scale)) = ty.exact() => DataType::Decimal256(SUMMAND_DIGITS, scale as i8),
            (Summand | AsDouble, _) if ty.is_number() => DataType::Float64,
            (Total, Ty::Integer { .. }) => DataType::Int64,
            (Total, Ty::Decimal { scale, .. }) => Ty::decimal(38, *scale).arrow(),
            (Mean, Ty::Integer { .. }) => DataType::Float64,
            (Total | Mean, _) if ty.is_number() => ty.arrow(),
            (PackForMin | PackForMax, _) => DataType::Binary,
            _ => return plan_err!("a {} cannot be {ty}; CAST it", self.step.name()),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Planned<ColumnarValue> {
        let arrays =
            call.args.iter().map(|argument| argument.to_array(call.number_rows)).collect::<Planned<Vec<_>>>()?;
        let (first, result) = (&arrays[0], call.return_type());
        Ok(ColumnarValue::Array(match self.step {
            _ if result.is_null() => new_null_array(result, call.number_rows),
            IfTrue => nullif(first, &arrow::compute::not(first.as_boolean())?)?,
            UnlessNan => nullif(first, &is_nan(first)?)?,
            AsDouble => widen(first, result)?,
            Present => Arc::new(BooleanArray::from(vec![true; call.number_rows])),
            IfCounted => {
                nullif(first, &BooleanArray::from_unary(arrays[1].as_primitive::<Int64Type>(), |count| count == 0))?
            }
            Either => zip(&is_not_null(first)?, first, &arrays[1])?,
            OrDefault => zip(&is_not_null(&arrays[1])?, &widen(first, result)?, &widen(&arrays[2], result)?)?,
            Summand => cast(first, result)?,
            Total | Mean if first.data_type().is_floating() && arrays.len() == 2 => cast(first, result)?,
            Total | Mean => finish_sum(first, arrays.get(2), &type_of(result)?)?,
            PackForMin | PackForMax => pack(first, &arrays[1], self.step == PackForMax)?,
            Unpack => unpack(first.as_binary(), result)?,
        }))
    }
}

fn failed(step: &str, failure: scalar::Failure) -> DataFusionError {
    DataFusionError::External(failure.error.reworded(|reason| format!("the query failed in {step}: {reason}")).into())
}

fn is_nan(array: &ArrayRef) -> Planned<BooleanArray> {
    Ok(match array.data_type().is_floating() {
        true => BooleanArray::from_unary(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>(), f64::is_nan),
        false => BooleanArray::from(vec![false; array.len()]),
    })
}

fn widen(array: &ArrayRef, to: &DataType) -> Planned<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    let (input, context) = (Node::of_input(0, type_of(array.data_type())?), Context { spelling: Default::default() });
    let node = scalar::widen(input, &type_of(to)?, &context).map_err(DataFusionError::Plan)?;
    let pieces = node.evaluate(std::slice::from_ref(array), array.len()).map(|piece| {
        piece.and_then(|piece| piece.failures.into_iter().next().map_or(Ok(piece.array), |(_, failure)| Err(failure)))
    });
    let pieces = pieces.collect::<Checked<Vec<_>>>().map_err(|failure| failed("an aggregate's argument", failure))?;
    Ok(scalar::joined(&pieces, &node.ty)?)
}

/// Each sum as `ty`, divided by its count if there are counts.
fn finish_sum(sums: &ArrayRef, counts: Option<&ArrayRef>, ty: &Ty) -> Planned<ArrayRef> {
    let doubles = if ty.is_float() { cast(sums, &DataType::Float64)? } else { sums.clone() };
    let (counts, range) = (counts.map(|counts| counts.as_primitive::<Int64Type>()), Range::of(ty));
    let (exact_sums, filled) =
        (sums.as_primitive_opt::<Decimal256Type>().filter(|_| !ty.is_float()), is_not_null(sums)?);
    let finish = |row| {
        let count = counts.map_or(1, |counts| counts.value(row));
        match exact_sums {
            _ if !filled.value(row) || count == 0 => Ok(Value::Null),
            Some(sums) => range.fit(scalar::divide_rounding(sums.value(row), i256::from(count)).to_i128()),
            None => Ok(Value::Float(Value::read(&doubles, row).float()? / count as f64)),
        }
    };
    let values = (0..sums.len()).map(finish).collect::<Checked<_>>();
    values.and_then(|values| scalar::build(values, ty)).map_err(|failure| failed("a sum", failure))
}

fn converter(ty: &DataType) -> Planned<RowConverter> {
    Ok(RowConverter::new(vec![SortField::new(ty.clone())])?)
}

/// Whether the key is NaN, which always loses; the key; the value; and where the value starts.
fn pack(values: &ArrayRef, keys: &ArrayRef, is_for_max: bool) -> Planned<ArrayRef> {
    let rows_of = |array: &ArrayRef| {
        Ok::<_, DataFusionError>(converter(array.data_type())?.convert_columns(std::slice::from_ref(array))?)
    };
    let (value_rows, key_rows, is_nan, has_key) = (rows_of(values)?, rows_of(keys)?, is_nan(keys)?, is_not_null(keys)?);
    let packed = (0..keys.len()).map(|row| {
        let (rank, key) = (u8::from(is_nan.value(row) != is_for_max), key_rows.row(row).data());
        has_key
            .value(row)
            .then(|| [&[rank], key, value_rows.row(row).data(), &(1 + key.len() as u32).to_be_bytes()].concat())
    });
    Ok(Arc::new(packed.collect::<BinaryArray>()))
}

fn unpack(packed: &BinaryArray, ty: &DataType) -> Planned<ArrayRef> {
    let converter = converter(ty)?;
    let (parser, null) = (converter.parser(), converter.convert_columns(&[new_null_array(ty, 1)])?);
    let rows = packed.iter().map(|packed| match packed.and_then(<[u8]>::split_last_chunk) {
        Some((parts, start)) => parser.parse(&parts[u32::from_be_bytes(*start) as usize..]),
        None => null.row(0),
    });
    Ok(converter.convert_rows(rows)?.remove(0))
}
