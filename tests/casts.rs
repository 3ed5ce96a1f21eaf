//! The conversion table that Parquet sources and query results share.

use std::sync::Arc;

use crate::{
    table::{Spelling, Type},
    values::{
        Parser,
        cast::{Caster, can_become},
        show,
    },
};
use arrow::{array::*, compute::cast, datatypes::*};

/// The value, or the cause for which it is bad, or `-` if its type can never become `ty`. A NULL follows it, and must stay.
fn converted(value: &ArrayRef, ty: &str, spelling: &Spelling, rounds_floats: bool) -> String {
    let ty: Type = ty.parse().unwrap();
    let null = new_null_array(value.data_type(), 1);
    let array = arrow::compute::concat(&[value, value, &null]).unwrap().slice(1, 2);
    let typed = Caster { parser: Parser::new(spelling, None), rounds_floats }.convert(&array, &ty);
    assert_eq!(typed.is_ok(), can_become(array.data_type(), &ty));
    let Ok(typed) = typed else { return "-".into() };
    assert_eq!((typed.array.data_type(), show(&typed.array, 1)), (&ty.arrow(), None));
    match typed.bad[..] {
        [] => show(&typed.array, 0).unwrap(),
        [(0, cause)] => format!("{cause:?}"),
        _ => panic!("{:?}", typed.bad),
    }
}

fn exactly(value: &ArrayRef, ty: &str) -> String {
    converted(value, ty, &Spelling::default(), false)
}

fn of(text: &str, data_type: DataType) -> ArrayRef {
    let text = StringArray::from(vec![text]);
    let step = match data_type {
        DataType::Float16 => cast(&text, &DataType::Float32),
        DataType::FixedSizeBinary(_) => cast(&text, &DataType::Binary),
        _ => Ok(Arc::new(text) as ArrayRef),
    };
    let array = cast(&step.unwrap(), &data_type).unwrap();
    assert!(array.is_valid(0));
    array
}

fn list(values: Vec<Option<i64>>) -> ArrayRef {
    Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>([Some(values)]))
}

#[test]
fn every_pair_of_types() {
    use DataType::*;
    let targets = "tinyint smallint int bigint float double decimal(5,2) decimal(18,2) decimal(38,2) boolean \
                   string varchar(3) char(3) binary date timestamp array<int> map<string,int> struct<a:int>";
    let numbers = "1|1|1|1|1.0|1.0|1.00|1.00|1.00";
    let not_numbers = ["NotNumber"; 9].join("|");
    let never = ["-"; 9].join("|");
    let integers = [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Decimal128(38, 0)];
    let decimals = [Decimal32(5, 1), Decimal64(12, 1), Decimal128(20, 1), Decimal256(50, 1)];
    let texts = [Utf8, LargeUtf8, Utf8View, Dictionary(Int32.into(), Utf8.into())];
    let units = [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];
    let all = |text, types: &[DataType]| types.iter().map(|ty| of(text, ty.clone())).collect::<Vec<_>>();
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int64Builder::new());
    map.keys().append_value("a");
    map.values().append_value(1);
    map.append(true).unwrap();
    let record = StructArray::try_from(vec![("A", of("1", Int64))]).unwrap();
    let moment = |text: &str| format!("{never}|-|{text}|TooLong|TooLong|-|2024-03-05|2024-03-05 00:00:00|-|-|-");
    let table: Vec<(Vec<ArrayRef>, String)> = vec![
        (all("1", &integers), format!("{numbers}|true|1|1|1|-|NotDate|NotDate|-|-|-")),
        (all("1", &decimals), format!("{numbers}|NotBoolean|1.0|1.0|1.0|-|NotDate|NotDate|-|-|-")),
        (all("1", &[Float16, Float32, Float64]), format!("{numbers}|true|1.0|1.0|1.0|-|NotDate|NotDate|-|-|-")),
        (all("1", &texts), format!("{numbers}|true|1|1|1|NotBase64|NotDate|NotDate|NotNested|NotNested|NotNested")),
        (
            all("2024-03-05", &texts),
            format!(
                "{not_numbers}|NotBoolean|2024-03-05|TooLong|TooLong|NotBase64|2024-03-05|2024-03-05 00:00:00|NotNested|NotNested|NotNested"
            ),
        ),
        (
            all("1", &[Binary, LargeBinary, BinaryView, FixedSizeBinary(1)]),
            format!("{numbers}|true|1|1|1|MQ==|NotDate|NotDate|NotNested|NotNested|NotNested"),
        ),
        (all("true", &[Boolean]), "1|1|1|1|-|-|-|-|-|true|true|TooLong|TooLong|-|-|-|-|-|-".into()),
        (all("2024-03-05", &[Date32, Date64]), moment("2024-03-05")),
        (all("2024-03-05", &units.map(|unit| Timestamp(unit, None))), moment("2024-03-05 00:00:00")),
        (all("2024-03-05", &units.map(|unit| Timestamp(unit, Some("+00:00".into())))), moment("2024-03-05 00:00:00")),
        (
            all("10:20:30", &[Time32(units[1]), Time64(units[3])]),
            format!("{never}|-|10:20:30|TooLong|TooLong|-|-|-|-|-|-"),
        ),
        (all("1 day", &[Interval(IntervalUnit::DayTime)]), format!("{never}|{never}|-")),
        (vec![list(vec![Some(1)])], format!("{never}|-|[1]|[1]|[1]|-|-|-|[1]|-|-")),
        (vec![Arc::new(map.finish())], format!(r#"{never}|-|{{"a":1}}|TooLong|TooLong|-|-|-|-|{{"a":1}}|-"#)),
        (vec![Arc::new(record)], format!(r#"{never}|-|{{"A":1}}|TooLong|TooLong|-|-|-|-|-|{{"a":1}}"#)),
    ];
    for (values, expected) in table {
        for value in values {
            let row: Vec<String> = targets.split_whitespace().map(|ty| exactly(&value, ty)).collect();
            assert_eq!(row.join("|"), expected, "from {}", value.data_type());
        }
    }
}

#[test]
fn no_value_changes_on_the_way() {
    use DataType::*;
    let nanos = Timestamp(TimeUnit::Nanosecond, None);
    for (text, from, to, expected) in [
        ("128", Int16, "tinyint", "OutOfRange"),
        ("-128", Int16, "tinyint", "-128"),
        ("18446744073709551615", UInt64, "bigint", "OutOfRange"),
        ("18446744073709551615", UInt64, "decimal(20,0)", "18446744073709551615"),
        ("1000", Int32, "decimal(5,2)", "OutOfRange"),
        ("-999", Int32, "decimal(5,2)", "-999.00"),
        ("9007199254740993", Int64, "double", "Inexact"),
        ("1152921504606846976", Int64, "double", "1.152921504606847e18"),
        ("16777217", Int32, "float", "Inexact"),
        ("20240305", Int32, "date", "2024-03-05"),
        ("1.005", Decimal128(10, 3), "decimal(5,2)", "ExcessDigits"),
        ("1.000", Decimal128(10, 3), "int", "1"),
        ("0.1", Decimal128(38, 30), "double", "0.1"),
        ("0.12345678901234567891", Decimal128(38, 30), "double", "Inexact"),
        ("0.1", Float64, "float", "0.1"),
        ("0.1", Float32, "decimal(5,2)", "0.10"),
        ("0.1", Float32, "double", "0.10000000149011612"),
        ("0.123456789", Float64, "float", "Inexact"),
        ("1e300", Float64, "float", "OutOfRange"),
        ("0.30000000000000004", Float64, "decimal(5,2)", "ExcessDigits"),
        ("1152921504606846976", Float64, "bigint", "1152921504606846976"),
        ("1.5", Float64, "int", "ExcessDigits"),
        ("NaN", Float64, "decimal(5,2)", "NotNumber"),
        ("\\N", Utf8, "varchar(3)", "\\N"),
        ("", Utf8, "string", ""),
        ("2024-03-05 00:00:00.000000001", nanos.clone(), "timestamp", "ExcessDigits"),
        ("2024-03-05 00:00:00.000000001", nanos.clone(), "string", "2024-03-05 00:00:00.000000001"),
        ("1969-12-31 23:59:59.5", nanos.clone(), "timestamp", "1969-12-31 23:59:59.5"),
        ("2024-03-05 10:00:00", nanos, "date", "TimeInDate"),
    ] {
        assert_eq!(exactly(&of(text, from.clone()), to), expected, "{text} from {from} to {to}");
    }
    assert_eq!(exactly(&(Arc::new(Date32Array::from(vec![i32::MAX])) as _), "date"), "OutOfRange");
    assert_eq!(exactly(&(Arc::new(BinaryArray::from_vec(vec![b"\xff"])) as _), "string"), "NotText");
    assert_eq!(exactly(&list(vec![Some(1), None]), "array<string>"), r#"["1",null]"#);
    assert_eq!(exactly(&list(vec![Some(1), Some(300)]), "array<tinyint>"), "OutOfRange");
}

#[test]
fn a_query_rounds_only_its_fractions_and_an_instant_moves_to_the_zone() {
    let as_result = |text, from, to| converted(&of(text, from), to, &Spelling::default(), true);
    assert_eq!(as_result("2.675", DataType::Float64, "decimal(5,2)"), "2.68");
    assert_eq!(as_result("0.123456789", DataType::Float64, "float"), "0.12345679");
    assert_eq!(as_result("1.5", DataType::Float64, "int"), "ExcessDigits");
    assert_eq!(as_result("2.675", DataType::Decimal128(9, 3), "decimal(5,2)"), "ExcessDigits");
    assert_eq!(as_result("9007199254740993", DataType::Int64, "double"), "Inexact");

    let tokyo = Spelling { timezone: jiff::tz::TimeZone::get("Asia/Tokyo").unwrap(), ..Spelling::default() };
    for (zone, expected) in [(Some("+00:00".into()), "2024-03-06 05:00:00"), (None, "2024-03-05 20:00:00")] {
        let value = of("2024-03-05 20:00:00", DataType::Timestamp(TimeUnit::Millisecond, zone));
        assert_eq!(converted(&value, "timestamp", &tokyo, false), expected);
    }
}
