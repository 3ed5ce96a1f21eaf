//! Downloads that break or are damaged, and writes that are slow or land late.

use std::time::Duration;

use tokio::time::sleep;

use crate::{
    error::Fault,
    report::Outcome,
    route::Change,
    store::Body,
    tests::support::{
        client::{Client, Mishap},
        lake::{Lake, message, outcomes, source},
    },
};

/// Picks the `nth` call that `is_wanted` does.
fn only(nth: usize, is_wanted: impl Fn(&str, &str) -> bool) -> impl FnMut(&str, &str) -> bool {
    let mut seen = 0;
    move |call, key| {
        seen += usize::from(is_wanted(call, key));
        is_wanted(call, key) && seen == nth
    }
}

fn is_data_put(call: &str, key: &str) -> bool {
    call == "put" && key.starts_with("t/")
}

#[tokio::test]
async fn a_large_file_resumes_its_download_and_leaves_no_unfinished_upload() {
    let lake = Lake::new(&["parquet.compression=uncompressed"]);
    let rows: Vec<String> = (10_000..22_000).map(|number| format!("{number}{},1", "x".repeat(1000))).collect();
    lake.upload("a.csv", &rows.join(" "));
    for (call, nth) in [("upload_part", 2), ("complete_upload", 1)] {
        let refused = Client::with_mishap(&lake.world, Mishap::ErrorBefore, only(nth, move |name, _| name == call));
        assert_eq!(outcomes(&lake.announce_through(refused, "a.csv", Change::Created).await), "failed");
        assert!(lake.world.lock().uploads.is_empty() && lake.keys("t/").is_empty());
    }
    lake.world.lock().broken_downloads = 3;
    assert_eq!(lake.announce("a.csv", Change::Created).await.outcome, Outcome::Loaded);
    assert!(lake.rows() == rows.join(" ") && lake.world.lock().uploads.is_empty());
}

#[tokio::test]
async fn a_download_that_fails_its_checksum_is_not_published_even_if_it_was_resumed() {
    for (row_count, breaks) in [(10, 0), (10, 1), (100_000, 0), (100_000, 2)] {
        let lake = Lake::new(&[]);
        lake.upload("a.csv", &vec!["1000,1"; row_count].join(" "));
        lake.world.lock().damage = Some("id,p\n100".len());
        lake.world.lock().broken_downloads = breaks;
        assert!(message(&lake.announce("a.csv", Change::Created).await).contains("checksum"));
        assert_eq!(lake.rows(), "");
        assert_eq!(lake.announce("a.csv", Change::Created).await.outcome, Outcome::Loaded);
    }
}

#[tokio::test]
async fn a_rejection_that_damage_may_have_caused_is_not_replayed() {
    let lake = Lake::new(&[]);
    lake.upload("a.csv", &vec![format!("{},1", "x".repeat(1000)); 8000].join(" "));
    lake.world.lock().damage = Some(0);
    assert!(lake.announce("a.csv", Change::Created).await.error.is_some());
    assert_eq!(lake.announce("a.csv", Change::Created).await.outcome, Outcome::Loaded);
}

#[tokio::test(start_paused = true)]
async fn a_ledger_record_that_is_cut_short_is_read_again() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    let cut = Client::with_mishap(
        &lake.world,
        Mishap::BodyCut,
        only(1, |call, key| call == "get" && key.contains("/loads/")),
    );
    assert_eq!(outcomes(&lake.announce_through(cut, "a.csv", Change::Created).await), "unchanged");
}

#[tokio::test(start_paused = true)]
async fn a_first_attempt_that_lands_after_its_retry_undoes_no_correction() {
    // In place it is refused however late it is. In a partition that is left, it must land within 20 seconds.
    for (seconds, corrected) in [(15, "new,2"), (15, "new,1"), (600, "new,1")] {
        let lake = Lake::new(&[]);
        lake.upload("a.csv", "old,1");
        let late =
            Client::with_mishap(&lake.world, Mishap::LandsLate(Duration::from_secs(seconds)), only(1, is_data_put));
        assert_eq!(outcomes(&lake.announce_through(late, "a.csv", Change::Created).await), "loaded");
        lake.drop_file("a.csv", corrected).await;
        sleep(Duration::from_secs(seconds)).await;
        assert_eq!((lake.rows().as_str(), lake.keys("t/").len(), lake.states().await), (corrected, 1, vec!["loaded"]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_may_take_longer_than_a_lease() {
    let lake = Lake::new(&[]);
    lake.upload("a.csv", "a,1");
    let slow_uplink = |call: &'static str, key: &str| {
        ([Duration::from_secs(if is_data_put(call, key) { 200 } else { 0 }), Duration::ZERO], None)
    };
    let slow = lake.announce_through(Client::new(&lake.world, Box::new(slow_uplink), None), "a.csv", Change::Created);
    let (slow, rival) = futures::join!(slow, async {
        sleep(Duration::from_secs(1)).await;
        lake.announce("a.csv", Change::Created).await
    });
    assert_eq!((slow[0].outcome, rival.outcome, lake.rows().as_str()), (Outcome::Loaded, Outcome::Unchanged, "a,1"));
}

#[tokio::test]
async fn ranges_are_of_one_version_and_are_held_to_its_checksum() {
    let (lake, uri) = (Lake::new(&[]), source("a.csv"));
    let bytes: Vec<u8> = (0..17_u32 << 18).flat_map(u32::to_le_bytes).collect();
    let read = async |meanwhile: &dyn Fn()| {
        lake.world.lock().write(&uri, bytes.clone().into());
        let client = lake.client();
        let mut body = Body::open(&*client, &uri).await?.unwrap();
        body.use_connections(2).await?;
        meanwhile();
        body.gather(usize::MAX).await
    };
    assert!(read(&|| ()).await.unwrap() == bytes);
    assert_eq!(lake.world.lock().calls.iter().filter(|call| **call == "get_range").count(), 3);
    assert_eq!(read(&|| lake.upload("a.csv", "a,1")).await.unwrap_err().fault, Fault::Changed);
    let damage = || lake.world.lock().objects.get_mut(&uri).unwrap().0 = vec![0; bytes.len()].into();
    assert!(read(&damage).await.unwrap_err().message.contains("checksum"));
}
