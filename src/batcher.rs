//! Lets concurrent callers have their work done together. Whoever's turn it is does all that is waiting.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::table::TableName;

pub struct Batcher<T, A> {
    waiting: Mutex<Vec<(T, oneshot::Sender<A>)>>,
    turn: tokio::sync::Mutex<()>,
}

impl<T, A> Default for Batcher<T, A> {
    fn default() -> Self {
        Self { waiting: Mutex::default(), turn: Default::default() }
    }
}

impl<T, A> Batcher<T, A> {
    pub fn waiting(&self) -> usize {
        self.waiting.lock().len()
    }

    /// `linger` gives others time to join, and `work` answers each item in order. `None` if whoever took the item was
    /// stopped, so that it may or may not have been done.
    pub async fn submit(
        &self,
        item: T,
        linger: impl Future<Output = ()>,
        work: impl AsyncFnOnce(Vec<T>) -> Vec<A>,
    ) -> Option<A> {
        let (sender, mut answer) = oneshot::channel();
        self.waiting.lock().push((item, sender));
        let _turn = tokio::select! {
            biased;
            answer = &mut answer => return answer.ok(),
            turn = self.turn.lock() => turn,
        };
        linger.await;
        let waiting = std::mem::take(&mut *self.waiting.lock());
        let (items, senders): (Vec<_>, Vec<_>) = waiting.into_iter().filter(|(_, sender)| !sender.is_closed()).unzip();
        if !items.is_empty() {
            for (answer, sender) in work(items).await.into_iter().zip(senders) {
                let _ = sender.send(answer);
            }
        }
        answer.await.ok()
    }
}

/// Something that the loads of one process share for each table.
pub struct PerTable<T>(Mutex<HashMap<TableName, Arc<T>>>);

impl<T> Default for PerTable<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Default> PerTable<T> {
    pub fn of(&self, table: &TableName) -> Arc<T> {
        Arc::clone(self.0.lock().entry(table.clone()).or_default())
    }
}
