//! An event bus in memory.

use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    error::{Error, Result},
    store::EventBus,
};

#[derive(Default)]
pub struct Bus {
    pub sent: Mutex<Vec<Value>>,
    pub is_down: Mutex<bool>,
    pub delay: Duration,
}

#[async_trait]
impl EventBus for Bus {
    async fn send(&self, detail: &Value) -> Result<()> {
        tokio::time::sleep(self.delay).await;
        if *self.is_down.lock() {
            return Err(Error::service("the bus is down"));
        }
        self.sent.lock().push(detail.clone());
        Ok(())
    }
}

impl Bus {
    pub fn take(&self) -> Vec<String> {
        self.sent
            .lock()
            .drain(..)
            .map(|detail| format!("{} {}", detail["outcome"].as_str().unwrap(), detail["rows_written"]))
            .collect()
    }
}
