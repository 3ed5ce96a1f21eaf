//! Tables' definitions: reading, making and changing them, and telling which tables a key belongs to.

pub mod change_check;
mod definitions;
pub mod editor;
mod listing;
mod route;
pub mod served;

pub use definitions::Definitions;
pub use editor::Editor;
pub use listing::{Listing, UNMATCHED};
pub use route::Route;
pub use served::Served;
