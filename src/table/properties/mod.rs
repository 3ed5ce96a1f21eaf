//! A table's `hivedrop.` properties: what each one is, and the values that a table gives them.

mod declared;
mod parsers;
mod property;
mod values;

pub use declared::*;
pub use parsers::{Mode, NewestBy, OnDelete, SameName, length_of_time};
pub use property::{About, Effect};
pub use values::Properties;
