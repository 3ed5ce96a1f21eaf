//! Delimited text: decoding, splitting, and finding the header.

pub mod chunks;
pub mod decode;
mod file;
pub mod header;
pub mod records;
pub mod split;
#[cfg(test)]
mod tests;

pub use file::TextFile;
