//! What is known of a file besides its bytes.

#[derive(Clone, Debug)]
pub struct Input {
    /// Its key below the table's source.
    pub key: String,
    /// Its whole address, for `$path` and the rejects.
    pub path: String,
    pub modified: jiff::Timestamp,
}
