//! The handler, given each sample in `events/`.

use std::time::Duration;

use crate::{
    lambda::handler::{Queue, handle},
    load::Deadline,
    table::Uri,
};
use serde_json::{Value, json};

use crate::tests::support::lake::Lake;

fn sample(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(format!("{}/events/{name}.json", env!("CARGO_MANIFEST_DIR"))).unwrap())
        .unwrap()
}

fn lake_with(keys: &[&str]) -> Lake {
    let lake = Lake::new(&["source=s3://lake/incoming/orders/", "on_delete=remove", "same_bytes=load"]);
    for key in keys {
        lake.world.lock().write(&Uri::new("lake", format!("incoming/orders/{key}")), "id,p\na,1\n".into());
    }
    lake
}

async fn invoke(lake: &Lake, event: Value) -> Result<Value, String> {
    handle(&lake.service(), event, Queue::Unknown, &Deadline::none())
        .await
        .map_err(|error| format!("{}: {}", error.error_type, error.error_message))
}

#[tokio::test(start_paused = true)]
async fn every_envelope_leads_to_the_same_load() {
    for name in ["s3-put", "sqs", "sns", "sns-in-sqs", "eventbridge"] {
        let lake = lake_with(&["orders.csv"]);
        let answer = invoke(&lake, sample(name)).await.unwrap();
        assert_eq!((&answer["loads"][0]["outcome"], lake.rows().as_str()), (&json!("loaded"), "a,1"), "{name}");
        lake.delete(&Uri::new("lake", "incoming/orders/orders.csv"));
        assert_eq!(invoke(&lake, sample("s3-delete")).await.unwrap()["loads"][0]["outcome"], "removed");
    }
}

#[tokio::test(start_paused = true)]
async fn keys_are_decoded_once_and_eventbridge_may_do_either() {
    let key = "shop=東京/3月 売上+返品.csv";
    assert_eq!(invoke(&lake_with(&[key]), sample("s3-encoded-key")).await.unwrap()["loads"][0]["outcome"], "loaded");
    for (stored, announced) in [("a+b.csv", "a+b.csv"), ("a b.csv", "a+b.csv"), ("a=b.csv", "a%3Db.csv")] {
        let mut event = sample("eventbridge");
        event["detail"]["object"]["key"] = json!(format!("incoming/orders/{announced}"));
        let answer = invoke(&lake_with(&[stored]), event).await.unwrap();
        assert_eq!(answer["loads"][0]["source"], format!("s3://lake/incoming/orders/{stored}"));
    }
}

#[tokio::test(start_paused = true)]
async fn every_record_is_tried_before_the_invocation_fails() {
    let lake = lake_with(&["orders.csv"]);
    let event = json!({ "Records": [sample("s3-encoded-key")["Records"][0], sample("s3-put")["Records"][0]] });
    assert!(invoke(&lake, event).await.unwrap_err().starts_with("Failed: s3://lake/incoming/orders/shop=東京"));
    assert_eq!(lake.rows(), "a,1");
}

#[tokio::test(start_paused = true)]
async fn sqs_gets_back_only_its_failed_and_unfinished_messages() {
    let message = |id, body: String| json!({ "messageId": id, "eventSource": "aws:sqs", "body": body });
    let bodies = [("good", "s3-put"), ("gone", "s3-encoded-key"), ("test", "s3-test")]
        .map(|(id, name)| message(id, sample(name).to_string()));
    let event = json!({ "Records": [bodies[0], bodies[1], bodies[2], message("junk", "hello".into())] });
    for (limit, failures) in [(900, vec!["gone", "junk"]), (0, vec!["gone", "good", "junk"])] {
        let answer = handle(
            &lake_with(&["orders.csv"]).service(),
            event.clone(),
            Queue::TakesPartialBatches,
            &Deadline::within(Duration::from_secs(limit)),
        )
        .await
        .unwrap();
        let mut ids: Vec<_> = answer["batchItemFailures"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["itemIdentifier"].as_str().unwrap())
            .collect();
        ids.sort_unstable();
        assert_eq!(ids, failures);
    }
    assert!(invoke(&lake_with(&["orders.csv"]), event).await.unwrap_err().starts_with("Failed"));
}

#[tokio::test(start_paused = true)]
async fn batch_operations_are_told_whether_to_try_again() {
    for name in ["batch-operations-1", "batch-operations-2"] {
        let lake = lake_with(&["orders.csv", "a b=.csv", "c+d.csv"]);
        lake.world.lock().write(&Uri::new("lake", "incoming/orders/bad.csv"), "id,p\na,secret\n".into());
        let code_for = async |key: &str| {
            let mut event = sample(name);
            event["tasks"][0]["s3Key"] = json!(key);
            let reply = invoke(&lake, event.clone()).await.unwrap();
            assert!(["invocationSchemaVersion", "invocationId"].iter().all(|field| reply[field] == event[field]));
            assert_eq!(reply["results"][0]["taskId"], event["tasks"][0]["taskId"]);
            assert!(!reply.to_string().contains("secret"));
            reply["results"][0]["resultCode"].clone()
        };
        lake.world.lock().partition_failures = vec!["ThrottlingException"; 8];
        assert_eq!(code_for("incoming/orders/orders.csv").await, "TemporaryFailure");
        for key in ["orders.csv", "a+b%3D.csv", "a%20b%3D.csv", "c+d.csv", "_SUCCESS"] {
            assert_eq!(code_for(&format!("incoming/orders/{key}")).await, "Succeeded", "{key}");
        }
        for key in ["incoming/orders/bad.csv", "incoming/orders/gone.csv", "elsewhere/a.csv"] {
            assert_eq!(code_for(key).await, "PermanentFailure", "{key}");
        }
        assert_eq!(lake.rows(), "a,1 a,1 a,1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_test_event_is_fine_and_a_strange_payload_is_named() {
    assert_eq!(invoke(&lake_with(&[]), sample("s3-test")).await, Ok(json!({ "loads": [] })));
    for payload in [json!({}), json!([1]), json!({ "Records": [{ "kinesis": {} }] })] {
        assert!(invoke(&lake_with(&[]), payload).await.unwrap_err().starts_with("UnrecognisedEvent"));
    }
}
