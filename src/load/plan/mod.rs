//! Decides what a change does to a table. Pure: no I/O and no clock.
//!
//! A source *claims* slots. Each slot has one winner, and the table holds the winners' rows.
//!
//! | `hivedrop.write` | A slot is | Its winner | Planned in |
//! |---|---|---|---|
//! | `append` | A content | One of the sources that have it | `append.rs` |
//! | `replace_table` | The table | The newest whole source | `replace.rs` |
//! | `replace_partitions` | A partition | The newest whole source with rows there | `replace.rs` |
//! | `upsert` | A key | The greatest `order_by`, then the newest source's last row | `upsert.rs` |
//!
//! `decide` says what one source needs, taken alone. `plan` says what that means for its rivals. On the way, a new version must
//! show that it is whole (`batches.rs`), in order (`moves.rs`, `reload.rs`, `order.rs`) and meant (`holds.rs`).

mod append;
mod batches;
pub mod comparison;
mod contest;
mod decide;
mod facts;
pub mod holds;
mod moves;
mod neighbours;
mod order;
mod planner;
pub mod records;
mod reload;
mod replace;
mod shrinking;
mod slot_neighbours;
mod source_facts;
mod step;
mod upsert;
mod winners;

pub use contest::{Contest, Entrant, KeyedRow, Referee};
pub use decide::{Action, Intent, Refusal, decide};
pub use facts::{BatchListing, Facts, Member, NotedKeys, Read, Request, Wanted};
pub use planner::plan;
pub use source_facts::{FileState, Presence, Reason, SourceFacts, Standing};
pub use step::{Change, Plan, Rivals, Step};
pub use upsert::gave_other_rows;
pub use winners::{Contender, Winners, slot_of};
