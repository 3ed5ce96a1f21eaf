//! What must not be forgotten, such as a lost file, a rollback or a `DELETE`, and what must, such as a dropped table.

use crate::{
    catalog::Listing,
    load::audit::backfill::{Backfill, Command},
    report::Outcome,
    route::Change,
    table::TableName,
    tests::support::{
        iceberg::{Snapshot, compact, roll_back},
        lake::{Lake, both, let_hours_pass, let_time_pass, message, name, outcomes, source},
    },
};

const COLUMNS: &str = "id string, p int) PARTITIONED BY (p";
const UPSERT: [&str; 3] = ["write=upsert", "key=id", "delete_when=Op=D"];

fn snapshot(lake: &Lake) -> Snapshot {
    Snapshot::current(&lake.world.lock())
}

#[tokio::test(start_paused = true)]
async fn a_file_or_a_correction_that_is_gone_before_its_load_is_lost_until_accepted_or_sent_again() {
    for lake in both(&[]).await.into_iter().chain(both(&["write=replace_partitions"]).await) {
        lake.drop_announced("1.csv", "a,1", || ()).await;
        let_time_pass().await;
        for name in ["1.csv", "2.csv"] {
            assert_eq!(lake.drop_announced(name, "b,2", || lake.delete(&source(name))).await.outcome, Outcome::Failed);
        }
        let_hours_pass(100).await;
        assert_eq!((lake.states().await, lake.check().await.needing_attention()), (vec!["lost", "lost"], 2));
        lake.drop_announced("2.csv", "c,2", || ()).await;
        assert_eq!(lake.states().await, ["lost", "loaded"]);
        lake.accept().await;
        lake.check().await;
        assert!(lake.is_clean().await && lake.keys("_hivedrop/t/missed/").is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeated_event_of_a_file_that_was_loaded_and_has_gone_is_no_loss() {
    let lake = Lake::new(&[]);
    lake.drop_file("1.csv", "a,1").await;
    assert_eq!(lake.drop_announced("1.csv", "a,1", || lake.delete(&source("1.csv"))).await.outcome, Outcome::Unchanged);
    assert!(lake.is_clean().await);
}

#[tokio::test(start_paused = true)]
async fn a_refused_correction_does_not_turn_clean_when_it_expires() {
    let lake = Lake::new(&[]);
    lake.drop_file("1.csv", "a,1").await;
    let ours = lake.keys("t/").remove(0);
    let (bytes, _) = lake.world.lock().objects.remove(&ours).unwrap();
    lake.world.lock().write(&"s3://lake/t/p=1/compacted.parquet".parse().unwrap(), bytes);
    lake.accept().await;
    let_time_pass().await;
    assert_eq!(lake.drop_announced("1.csv", "b,1", || ()).await.outcome, Outcome::Failed);
    lake.delete(&source("1.csv"));
    assert_eq!(lake.states().await, ["lost", "accepted"]);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_is_seen_after_compaction_and_expiry_even_if_it_undid_only_a_deletion() {
    for (mode, undone, after) in [(&[][..], ("1.csv", "U,a,2"), "a,2"), (&UPSERT, ("2.csv", "D,a,"), "")] {
        let lake = Lake::iceberg(COLUMNS, &[mode, &["ignore_columns=Op"]].concat()).await;
        lake.drop_lines("1.csv", "Op,id,p U,a,1").await;
        let before = snapshot(&lake).metadata.current_snapshot_id().unwrap();
        lake.drop_lines(undone.0, &format!("Op,id,p {}", undone.1)).await;
        roll_back(&lake.world, before);
        lake.check().await;
        for _ in 0..30 {
            compact(&lake.world).await;
        }
        let entries = lake.status().await;
        assert!(entries.iter().any(|entry| entry.uri == source(undone.0) && entry.state.needs_attention()));
        lake.force(None).await;
        assert_eq!((lake.rows().as_str(), lake.is_clean().await), (after, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_table_that_is_made_again_is_not_ruled_by_the_old_one() {
    for mode in [&UPSERT[..], &["write=replace_table", "ignore_columns=Op"]] {
        let lake = Lake::iceberg(COLUMNS, mode).await;
        lake.drop_lines("1.csv", "Op,id,p I,a,1").await;
        lake.drop_lines("2.csv", "Op,id,p D,a,1").await;
        lake.delete(&source("2.csv"));
        for table in [name(), TableName::new("db", "t_feed")] {
            lake.world.lock().tables.remove(&table);
        }
        lake.keys("t/").iter().for_each(|uri| lake.delete(uri));
        lake.add_iceberg("t", COLUMNS, mode).await;
        assert!(!lake.is_clean().await);
        lake.load().await;
        assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("a,1", true), "{mode:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn unloading_a_gone_source_needs_force_and_a_dry_run_counts_the_rows() {
    let mut lakes = Vec::from(both(&[]).await);
    lakes.extend([Lake::new(&["write=replace_table"]), Lake::iceberg(COLUMNS, &UPSERT[..2]).await]);
    for lake in lakes {
        lake.drop_file("1.csv", "a,1 b,1 c,2").await;
        assert_eq!(lake.dry_run(Command::Unload, Some("1.csv")).await[0].changes.deleted, 3);
        let loader = lake.service().loader;
        let (listing, served) = Listing::for_table(&loader.definitions, &name()).await.unwrap();
        let check = async |is_forced| {
            let unload = Backfill::plan(&loader, &listing, &served, Command::Unload, Some(source("1.csv")), is_forced);
            unload.await.unwrap().check_can_be_undone()
        };
        check(false).await.unwrap();
        lake.delete(&source("1.csv"));
        assert!(check(false).await.unwrap_err().message.contains("their 3 rows"));
        check(true).await.unwrap();
    }
}

/// An upsert whose rows were written by another job. Snapshots have the real time, which is years after the objects'.
async fn taken_over(rows: &str) -> Lake {
    let lake = Lake::iceberg(COLUMNS, &[]).await;
    lake.drop_file("theirs.csv", rows).await;
    lake.delete(&source("theirs.csv"));
    assert!(snapshot(&lake).without_paths().compact(&lake.world).await);
    lake.lose_ledger();
    lake.set_all(&UPSERT[..2]).await;
    lake
}

#[tokio::test(start_paused = true)]
async fn another_jobs_rows_are_neither_deleted_by_a_correction_nor_overwritten_by_an_old_file() {
    let lake = taken_over("a,1 b,1 c,1").await;
    lake.upload("0.csv", "c,0");
    assert!(message(&lake.announce("0.csv", Change::Created).await).contains("hivedrop.start"));
    assert_eq!(outcomes(&lake.load().await), "failed");
    lake.delete(&source("0.csv"));
    lake.accept().await;
    let_hours_pass(100 * 365 * 24).await;
    assert_eq!(lake.drop_file("1.csv", "a,2 b,2").await.outcome, Outcome::Loaded);
    assert!(lake.is_clean().await);
    assert!(message(&lake.drop_file("1.csv", "a,3").await).contains("another writer's may have been there"));
    assert_eq!(lake.rows(), "a,2 b,2 c,1");
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_there_twice_cannot_be_accepted() {
    let lake = Lake::iceberg(COLUMNS, &[]).await;
    lake.drop_file("1.csv", "a,1 a,2").await;
    lake.delete(&source("1.csv"));
    lake.accept().await;
    lake.set_all(&UPSERT[..2]).await;
    lake.force(None).await;
    assert!(lake.try_accept().await.unwrap_err().message.contains("1 keys have more than one row"));
    lake.drop_file("2.csv", "a,3").await;
    assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("a,3", true));
    assert!(message(&lake.drop_file("0.csv", "b,0").await).contains("whose keys are not known"));
}

#[tokio::test(start_paused = true)]
async fn rows_that_were_deleted_and_accepted_stay_out() {
    for mode in [&[][..], &["write=replace_partitions"], &UPSERT[..2]] {
        let lake = Lake::iceberg(COLUMNS, mode).await;
        lake.drop_file("2.csv", "a,1 b,1 c,2").await;
        assert!(snapshot(&lake).keeping(|row| row == "a,1").compact(&lake.world).await);
        lake.accept().await;
        let is_out = || !lake.rows().contains(['b', 'c']);
        let_time_pass().await;
        lake.drop_file("1.csv", if mode.is_empty() { "x,2" } else { "c,2" }).await;
        assert!(is_out() && lake.is_clean().await, "a late file under {mode:?}");
        lake.set("null", "N/A").await;
        lake.load().await;
        assert!(is_out(), "a load under {mode:?}");
        assert_eq!(lake.drop_file("2.csv", "a,1 b,1 c,2").await.outcome, Outcome::Held);
        lake.rename("2.csv", "done/2.csv").await;
        lake.load().await;
        assert!(is_out(), "a move under {mode:?}");
    }
}
