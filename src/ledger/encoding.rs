//! An object of the ledger as it is stored: one line of JSON, as Athena's SerDe needs, that starts with its format.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use serde_json::Value;

use super::{format_1, format_2};
use crate::{
    error::{Alteration, Error, Result, SettingsHome},
    table::{StoredColumn, Type, Uri},
};

const FORMAT: u32 = 3;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    rest: T,
}

pub fn encode(rest: &impl Serialize) -> Bytes {
    let mut line =
        serde_json::to_vec(&Versioned { format: FORMAT, rest }).expect("the ledger has only strings and numbers");
    line.push(b'\n');
    line.into()
}

/// One of an older format is brought up to date first.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], uri: &Uri) -> Result<T> {
    #[derive(Deserialize)]
    struct Format {
        format: u32,
    }
    let damaged = |cause: serde_json::Error| {
        Error::service(format!("{uri}, in the ledger, is damaged ({cause}); delete it, then run `hivedrop load`"))
    };
    match serde_json::from_slice::<Format>(bytes).map_err(damaged)?.format {
        FORMAT => serde_json::from_slice(bytes).map_err(damaged),
        format @ ..FORMAT => {
            let mut object: Value = serde_json::from_slice(bytes).map_err(damaged)?;
            if format == 1 {
                format_1::upgrade(&mut object);
            }
            format_2::upgrade(&mut object).and_then(|()| serde_json::from_value(object)).map_err(damaged)
        }
        format => Err(Error::service(format!(
            "{uri}, in the ledger, has format {format}, from a newer hivedrop; upgrade this one"
        ))),
    }
}

/// Each as its name, its type, whether it has any value, and the other names that its field could have had.
pub mod columns {
    use super::*;

    type Columns = Option<Arc<[StoredColumn]>>;

    pub fn serialize<S: Serializer>(columns: &Columns, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = columns.as_deref().map(|columns| {
            let each = columns
                .iter()
                .map(|column| (&column.name, column.ty.as_ref().map(Type::to_string), column.has_values, &column.from));
            each.collect::<Vec<_>>()
        });
        stored.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Columns, D::Error> {
        let column = |(name, ty, has_values, from): (_, Option<String>, _, _)| StoredColumn {
            name,
            ty: ty.and_then(|ty| ty.parse().ok()),
            has_values,
            from,
        };
        Ok(Option::<Vec<_>>::deserialize(deserializer)?.map(|columns| columns.into_iter().map(column).collect()))
    }
}

pub mod rejection {
    use super::*;

    /// Has no place for a cell's value.
    #[derive(Serialize, Deserialize)]
    struct Rejection {
        message: String,
        line: Option<u64>,
        column: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tried_fix: Vec<Step>,
    }

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Step {
        SetOnDatabase { database_property: String, value: String },
        SetOnFeed { feed: String, property: String, value: String },
        Set { property: String, value: String },
        Widen { column: String, r#type: String },
    }

    pub fn serialize<S: Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
        let step = |alteration| match alteration {
            Alteration::Set { home, property, value } => match home {
                SettingsHome::Table => Step::Set { property, value },
                SettingsHome::Feed(feed) => Step::SetOnFeed { feed, property, value },
                SettingsHome::Database => Step::SetOnDatabase { database_property: property, value },
            },
            Alteration::Widen { column, ty } => Step::Widen { column, r#type: ty },
        };
        let rejection = |error: &Error| Rejection {
            message: error.message.clone(),
            line: error.line,
            column: error.column.clone(),
            tried_fix: error.fix.iter().cloned().map(step).collect(),
        };
        error.as_ref().map(rejection).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Error>, D::Error> {
        let set = |home, property, value| Alteration::Set { home, property, value };
        let alteration = |step| match step {
            Step::Set { property, value } => set(SettingsHome::Table, property, value),
            Step::SetOnFeed { feed, property, value } => set(SettingsHome::Feed(feed), property, value),
            Step::SetOnDatabase { database_property, value } => set(SettingsHome::Database, database_property, value),
            Step::Widen { column, r#type } => Alteration::Widen { column, ty: r#type },
        };
        let error = |Rejection { message, line, column, tried_fix }| {
            let error = Error::data(message).at_line(line).with_fix(tried_fix.into_iter().map(alteration).collect());
            column.into_iter().fold(error, Error::in_column)
        };
        Ok(Option::deserialize(deserializer)?.map(error))
    }
}
