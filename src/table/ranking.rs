//! All that decides which of a table's rows displace which. The ledger stores it, to tell when the mode has changed.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    definition::Definition,
    properties::NewestBy,
    reading::Reading,
    uri::Uri,
    write_mode::{WriteMode, field_id},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranking {
    pub slot: Slot,
    pub newest_by_time: bool,
    /// The pattern of the date in a key that says how new it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest_by_date: Option<String>,
    /// The id of the Iceberg field that `hivedrop.order_by` names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order_by: Option<i32>,
    pub source: String,
    /// `hivedrop.key_pattern`, if it has a `batch` group.
    pub batches: Option<String>,
}

/// What sources compete for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slot {
    Table,
    /// In Iceberg, with each partition field's name and transform.
    Partition(Vec<String>),
    /// With the ids of its Iceberg fields.
    Key(Vec<i32>),
}

impl Ranking {
    /// `None` under `append`, where no source displaces another.
    pub(super) fn new(
        table: &Definition,
        write: &WriteMode,
        source: &Uri,
        reading: &Reading,
        newest_by: Option<&NewestBy>,
    ) -> Option<Self> {
        let layout = table.iceberg.iter().flatten();
        let slot = match write {
            WriteMode::Append => return None,
            WriteMode::ReplaceTable => Slot::Table,
            WriteMode::ReplacePartitions => {
                let fields = layout.flat_map(|layout| layout.spec.fields());
                Slot::Partition(fields.map(|field| format!("{} {}", field.name, field.transform)).collect())
            }
            WriteMode::Upsert(upsert) => {
                Slot::Key(upsert.key.iter().filter_map(|index| field_id(table, *index)).collect())
            }
        };
        let batches = reading.key_pattern.as_ref().filter(|_| reading.has_batches()).map(ToString::to_string);
        let order_by = write.upsert().and_then(|upsert| field_id(table, upsert.order_by?));
        let newest_by_time = newest_by == Some(&NewestBy::Time);
        let newest_by_date = if let Some(NewestBy::Date(pattern)) = newest_by { Some(pattern.clone()) } else { None };
        Some(Self { slot, newest_by_time, newest_by_date, order_by, source: source.to_string(), batches })
    }
}

impl fmt::Display for Ranking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.slot {
            Slot::Table => write!(f, "replace_table")?,
            Slot::Partition(fields) if fields.is_empty() => write!(f, "replace_partitions")?,
            Slot::Partition(fields) => write!(f, "replace_partitions by {}", fields.join(", "))?,
            Slot::Key(ids) => {
                write!(f, "upsert on Iceberg's field {}", Vec::from_iter(ids.iter().map(i32::to_string)).join(" and "))?
            }
        }
        self.order_by.iter().try_for_each(|id| write!(f, ", in the order of field {id}"))?;
        let newest_by = self.newest_by_date.as_deref().unwrap_or(if self.newest_by_time { "time" } else { "key" });
        write!(f, ", newest by {newest_by} in {}", self.source)?;
        self.batches.iter().try_for_each(|pattern| write!(f, ", in batches of {pattern}"))
    }
}
