//! One served table in memory: `db.t (id string) PARTITIONED BY (p int)`, fed from `s3://lake/in/`.

use std::sync::Arc;

use crate::{
    load::{
        Change, Deadline, Loader, Service,
        ledger::{Ledger, Record},
    },
    report::Report,
    table::{Recipe, Uri},
};
use tokio::time::Instant;

use super::{
    budget, definition,
    memory::{Client, Shared, World},
    read_rows,
};

pub const COLUMNS: &str = "id string) PARTITIONED BY (p int";

#[derive(Clone)]
pub struct Lake {
    pub world: Shared,
}

pub fn source(name: &str) -> Uri {
    Uri::new("lake", format!("in/{name}"))
}

pub fn service(client: Arc<Client>) -> Service {
    Service::new(Loader::new(client.clone(), client, budget()), vec!["db".into()])
}

impl Lake {
    pub fn new(properties: &[&str]) -> Self {
        let lake = Self { world: World::shared() };
        lake.define(COLUMNS, properties);
        lake
    }

    pub fn define(&self, columns: &str, properties: &[&str]) {
        let table = definition(columns, properties);
        self.world.lock().tables.insert(table.name.clone(), table);
    }

    pub fn recipe(&self) -> Recipe {
        let tables = &self.world.lock().tables;
        Recipe::new(
            &tables[&"db.t".parse().unwrap()],
            &tables.values().cloned().collect::<Vec<_>>(),
            crate::sql::tables_named,
        )
        .unwrap()
    }

    /// `rows` are `id,p`, separated by spaces.
    pub fn upload(&self, name: &str, rows: &str) {
        self.world.lock().write(&source(name), format!("id,p\n{}\n", rows.replace(' ', "\n")).into());
    }

    pub fn delete(&self, uri: &Uri) {
        self.world.lock().objects.remove(uri);
    }

    pub fn service(&self) -> Service {
        service(Client::reliable(&self.world))
    }

    pub async fn announce(&self, name: &str, change: Change) -> Report {
        let [report] =
            self.service().handle(&source(name), change, Instant::now(), &Deadline::none()).await.try_into().unwrap();
        report
    }

    pub async fn drop_file(&self, name: &str, rows: &str) -> Report {
        self.upload(name, rows);
        self.announce(name, Change::Created).await
    }

    pub fn keys(&self, prefix: &str) -> Vec<Uri> {
        self.world.lock().objects.keys().filter(|uri| uri.key.starts_with(prefix)).cloned().collect()
    }

    pub fn record(&self, name: &str) -> Option<Record> {
        let uri = Ledger::of(&Uri::new("lake", "t/")).record(&source(name));
        self.world.lock().objects.get(&uri).map(|(bytes, _)| Record::parse(bytes, &uri).unwrap())
    }

    /// What Athena would show: the rows of registered partitions, sorted, in the form that `upload` takes.
    pub fn rows(&self) -> String {
        let (recipe, world) = (self.recipe(), self.world.lock());
        let mut rows = Vec::new();
        for partition in world.partitions.values() {
            let folder = Uri::folder(&partition.location).unwrap();
            for (_, (bytes, _)) in world.objects.iter().filter(|(uri, _)| uri.below(&folder).is_some()) {
                rows.extend(
                    read_rows(bytes.clone(), &recipe).into_iter().map(|row| format!("{row},{}", partition.values[0])),
                );
            }
        }
        rows.sort();
        rows.join(" ")
    }
}
