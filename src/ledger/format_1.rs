//! Opens a ledger of format 1. Format 2 only added fields to it, but for one.

use serde_json::Value;

/// A rejection's `fix` was a guess that nothing had tried, so it is not offered.
pub fn upgrade(object: &mut Value) {
    if let Some(Value::Object(error)) = object.pointer_mut("/last/error") {
        error.remove("fix");
    }
}
