//! Typed values as text, in the one spelling that partition names and previews use, and that parses back exactly.

use std::fmt::Write;

use arrow::{
    array::{Array, AsArray},
    datatypes::*,
};
use base64::{Engine, engine::general_purpose::STANDARD};

use super::time::{self, DAY};

/// `None` for NULL.
pub fn show(array: &dyn Array, row: usize) -> Option<String> {
    array.is_valid(row).then(|| {
        let mut text = String::new();
        show_into(array, row, &mut text);
        text
    })
}

/// Appends a value of any type that a table's column can have. Nested values are JSON.
fn show_into(array: &dyn Array, row: usize, text: &mut String) {
    fn number<T: ArrowPrimitiveType<Native: std::fmt::Display>>(array: &dyn Array, row: usize, text: &mut String) {
        // Writing to a string cannot fail.
        let _ = write!(text, "{}", array.as_primitive::<T>().value(row));
    }
    match array.data_type() {
        DataType::Int8 => number::<Int8Type>(array, row, text),
        DataType::Int16 => number::<Int16Type>(array, row, text),
        DataType::Int32 => number::<Int32Type>(array, row, text),
        DataType::Int64 => number::<Int64Type>(array, row, text),
        DataType::Float32 => {
            text.push_str(&format!("{:?}", array.as_primitive::<Float32Type>().value(row)).replace("inf", "Infinity"))
        }
        DataType::Float64 => {
            text.push_str(&format!("{:?}", array.as_primitive::<Float64Type>().value(row)).replace("inf", "Infinity"))
        }
        DataType::Decimal32(..) => text.push_str(&array.as_primitive::<Decimal32Type>().value_as_string(row)),
        DataType::Decimal64(..) => text.push_str(&array.as_primitive::<Decimal64Type>().value_as_string(row)),
        DataType::Decimal128(..) => text.push_str(&array.as_primitive::<Decimal128Type>().value_as_string(row)),
        DataType::Boolean => text.push_str(if array.as_boolean().value(row) { "true" } else { "false" }),
        DataType::Binary => STANDARD.encode_string(array.as_binary::<i32>().value(row), text),
        DataType::Date32 => {
            let days = array.as_primitive::<Date32Type>().value(row);
            text.push_str(&time::civil(i64::from(days).saturating_mul(DAY)).date().to_string());
        }
        DataType::Timestamp(..) => {
            text.push_str(&time::spell(array.as_primitive::<TimestampMicrosecondType>().value(row), 0));
        }
        DataType::List(_) => {
            let elements = array.as_list::<i32>().value(row);
            enclose(text, ['[', ']'], 0..elements.len(), |index, text| json(&elements, index, text));
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            enclose(text, ['{', '}'], 0..entries.len(), |index, text| {
                member(&show(entries.column(0), index).unwrap_or_default(), entries.column(1), index, text);
            });
        }
        DataType::Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            enclose(text, ['{', '}'], members, |(field, column), text| member(field.name(), column, row, text));
        }
        _ => text.push_str(array.as_string::<i32>().value(row)),
    }
}

fn enclose<T>(
    text: &mut String,
    [open, close]: [char; 2],
    items: impl Iterator<Item = T>,
    write: impl Fn(T, &mut String),
) {
    text.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            text.push(',');
        }
        write(item, text);
    }
    text.push(close);
}

fn member(name: &str, array: &dyn Array, row: usize, text: &mut String) {
    text.push_str(&format!("{}:", serde_json::Value::from(name)));
    json(array, row, text);
}

fn json(array: &dyn Array, row: usize, text: &mut String) {
    let data_type = array.data_type();
    match show(array, row) {
        None => text.push_str("null"),
        Some(shown) if data_type.is_nested() || *data_type == DataType::Boolean => text.push_str(&shown),
        Some(shown) if data_type.is_numeric() && shown.ends_with(|c: char| c.is_ascii_digit()) => text.push_str(&shown),
        Some(shown) => text.push_str(&serde_json::Value::from(shown).to_string()),
    }
}
