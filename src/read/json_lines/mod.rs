//! JSON lines. The file waits on disk and is read twice, since any line may bring a new key.

mod file;
mod keys;
mod objects;

pub use file::{JsonFile, JsonLines};
pub use objects::Objects;
