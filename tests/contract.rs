//! One suite for both implementations of the ports, so that the in-memory one can be trusted in other tests.

use std::{
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    time::Duration,
};

use super::support::{client::Client, definition, world::World};
use crate::{
    error::Fault,
    store::{aws, *},
    table::{DatabaseSettings, TableName, Uri},
};
use bytes::Bytes;
use futures::TryStreamExt;

async fn read(store: &dyn Store, uri: &Uri, resume: Option<Resume<'_>>) -> Vec<u8> {
    store.get(uri, resume).await.unwrap().unwrap().body.try_collect::<Vec<_>>().await.unwrap().concat()
}

async fn store_contract(store: &dyn Store) {
    let uri = Uri::new("lake", "a b+c/dt=x%2Fy/売上.csv");
    let put = async |body: &'static str, condition| {
        store.put(&uri, body.into(), condition).await.map_err(|error| error.fault)
    };
    assert!(store.head(&uri).await.unwrap().is_none() && store.get(&uri, None).await.unwrap().is_none());
    assert_eq!(put("x", Condition::IfMatch("0")).await, Err(Fault::Changed));
    let first = put("first", Condition::IfAbsent).await.unwrap();
    assert_eq!(put("x", Condition::IfAbsent).await, Err(Fault::Changed));
    let second = put("second", Condition::IfMatch(&first)).await.unwrap();
    assert_eq!(put("x", Condition::IfMatch(&first)).await, Err(Fault::Changed));

    let version = store.head(&uri).await.unwrap().unwrap();
    assert_eq!((&version.etag, version.size), (&second, 6));
    let whole = store.get(&uri, None).await.unwrap().unwrap();
    assert_eq!((&whole.version, whole.checksum.unwrap().base64.as_str()), (&version, "th8RaQ=="));
    let listed = list_all(store, &Uri::new("lake", "a b+")).await.unwrap();
    assert_eq!((listed.len(), &listed[0].uri, &listed[0].version), (1, &uri, &version));
    assert_eq!(read(store, &uri, Some(Resume { etag: &second, offset: 2 })).await, b"cond");
    assert_eq!(store.get(&uri, Some(Resume { etag: &first, offset: 2 })).await.err().unwrap().fault, Fault::Changed);

    assert_eq!(store.get_range(&uri, 1..4, Some(&second)).await.unwrap(), "eco");
    assert_eq!(store.get_range(&uri, 1..4, Some(&first)).await.unwrap_err().fault, Fault::Changed);

    let big = Bytes::from(vec![7; MIN_PART_BYTES]);
    for (first_part, is_accepted) in [(big.slice(1..), false), (big, true)] {
        let upload = store.start_upload(&uri).await.unwrap();
        let last = store.upload_part(&uri, &upload, 2, "end".into()).await.unwrap();
        let parts = [store.upload_part(&uri, &upload, 1, first_part).await.unwrap(), last];
        assert_eq!(read(store, &uri, None).await, b"second");
        let completed = store.complete_upload(&uri, &upload, &parts, Condition::IfMatch(&second)).await;
        assert_eq!(completed.is_ok(), is_accepted);
        match completed {
            Ok(etag) => assert_eq!(
                store.head(&uri).await.unwrap().map(|found| (found.etag, found.size)),
                Some((etag, MIN_PART_BYTES as u64 + 3))
            ),
            Err(_) => store.abort_upload(&uri, &upload).await.unwrap(),
        }
    }

    let upload = store.start_upload(&uri).await.unwrap();
    let parts = [store.upload_part(&uri, &upload, 1, "late".into()).await.unwrap()];
    assert_eq!(
        store.complete_upload(&uri, &upload, &parts, Condition::IfAbsent).await.unwrap_err().fault,
        Fault::Changed
    );

    let (folder, keys) =
        (Uri::new("lake", "many/"), (0..1001).map(|number| format!("many/{number}")).collect::<Vec<_>>());
    for key in &keys {
        store.put(&Uri::new("lake", key), Bytes::new(), Condition::Always).await.unwrap();
    }
    assert!(store.list(&folder, None).await.unwrap().next.is_some());
    assert_eq!(list_all(store, &folder).await.unwrap().len(), 1001);
    store.delete("lake", &keys[..1000]).await.unwrap();
    store.delete("lake", &[keys[0].clone(), uri.key.clone()]).await.unwrap();
    assert_eq!(list_all(store, &Uri::new("lake", "")).await.unwrap().len(), 1);
}

async fn catalog_contract(catalog: &dyn Catalog) {
    let mut table = definition("id int, tags array<string>) PARTITIONED BY (p string", &["null=NA"]);
    assert!(!catalog.has_database("db").await.unwrap() && catalog.database_settings("db").await.unwrap().0.is_empty());
    catalog.create_database("db").await.unwrap();
    assert!(catalog.has_database("db").await.unwrap());
    assert_eq!(all_pages(|page| catalog.databases(page)).await.unwrap(), ["db"]);
    let settings = |pairs: &[(&str, &str)]| {
        DatabaseSettings(pairs.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect())
    };
    catalog.set_database_settings("db", &settings(&[("a", "1"), ("b", "2")])).await.unwrap();
    catalog.set_database_settings("db", &settings(&[("a", ""), ("c", "3")])).await.unwrap();
    assert_eq!(catalog.database_settings("db").await.unwrap().0, settings(&[("b", "2"), ("c", "3")]).0);
    assert_eq!(catalog.table(&table.name).await.unwrap(), None);
    assert!(catalog.create_table(&table).await.unwrap() && !catalog.create_table(&table).await.unwrap());
    let found = catalog.table(&table.name).await.unwrap().unwrap();
    assert_eq!(
        (&found.columns, &found.partition_keys, &found.format),
        (&table.columns, &table.partition_keys, &table.format)
    );
    assert_eq!((&found.location, found.parameter("hivedrop.null")), (&table.location, Some("NA")));

    let partition = |value: &str, table: &crate::table::Definition| CatalogPartition {
        values: vec![value.into()],
        location: format!("s3://lake/t/p={value}/"),
        columns: table.columns.clone(),
        serde: table.format.serde.clone(),
        parameters: [("kept".into(), "yes".into())].into(),
    };
    assert!(catalog.create_partitions(&table, &[partition("東京", &table)]).await.unwrap().is_empty());
    let errors = catalog.create_partitions(&table, &[partition("b", &table), partition("東京", &table)]).await.unwrap();
    assert_eq!(
        errors.iter().map(|error| (&error.values[0][..], &error.code[..])).collect::<Vec<_>>(),
        [("東京", "AlreadyExistsException")]
    );
    table.columns.pop();
    let errors = catalog.update_partitions(&table, &[partition("b", &table), partition("none", &table)]).await.unwrap();
    assert_eq!(errors.iter().map(|error| &error.values[0][..]).collect::<Vec<_>>(), ["none"]);
    let answer = catalog.partitions(&table.name, &[vec!["b".into()], vec!["none".into()]]).await.unwrap();
    assert_eq!(answer.found, [partition("b", &table)]);

    let errors = catalog.delete_partitions(&table.name, &[vec!["東京".into()], vec!["none".into()]]).await.unwrap();
    assert_eq!(errors.iter().map(|error| &error.code[..]).collect::<Vec<_>>(), ["EntityNotFoundException"]);
    assert_eq!(all_pages(|page| catalog.all_partitions(&table.name, page)).await.unwrap(), answer.found);

    let grown = crate::table::Recipe::new(&found, &[], crate::sql::tables_named)
        .unwrap()
        .with_columns_for(&["Colour".into()])
        .unwrap();
    assert!(
        catalog.update_table(&found, &grown).await.unwrap() && !catalog.update_table(&found, &grown).await.unwrap()
    );
    assert_eq!(catalog.table(&table.name).await.unwrap(), Some(grown));

    for number in 0..101 {
        table.name = TableName::new("db", &format!("t{number}"));
        catalog.create_table(&table).await.unwrap();
    }
    assert_eq!(all_pages(|page| catalog.tables("db", page)).await.unwrap().len(), 102);
}

#[tokio::test]
async fn memory_keeps_the_contract() {
    let client = Client::reliable(&World::shared());
    store_contract(&*client).await;
    catalog_contract(&*client).await;
}

struct Moto(Child);

impl Drop for Moto {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[tokio::test]
async fn aws_clients_keep_the_contract_against_moto() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.tools/venv/bin/python"));
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/infra/local/moto_server.py"));
    command.args(["-H", "127.0.0.1", "-p", &address.port().to_string()]).stdout(Stdio::null()).stderr(Stdio::null());
    let _moto = Moto(command.spawn().expect("`make tools` installs moto"));
    (0..600)
        .take_while(|_| TcpStream::connect(address).is_err())
        .for_each(|_| std::thread::sleep(Duration::from_millis(100)));

    let credentials = aws_sdk_s3::config::Credentials::new("testing", "testing", None, None, "test");
    let config = aws_config::from_env()
        .endpoint_url(format!("http://{address}"))
        .region("us-east-1")
        .credentials_provider(credentials)
        .load()
        .await;
    aws_sdk_s3::Client::new(&config).create_bucket().bucket("lake").send().await.unwrap();
    store_contract(&aws::S3::new(&config)).await;
    catalog_contract(&aws::Glue::new(&config)).await;
}
