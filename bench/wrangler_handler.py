"""The pandas Lambda that hivedrop replaces, with the least runtime loop that can serve one event."""

import json
import os
import urllib.request

import awswrangler as wr

API = f"http://{os.environ['AWS_LAMBDA_RUNTIME_API']}/2018-06-01/runtime/invocation"

with urllib.request.urlopen(f"{API}/next") as invocation:
    entity = json.load(invocation)["Records"][0]["s3"]
rows = wr.s3.read_csv(f"s3://{entity['bucket']['name']}/{entity['object']['key']}", sep="\t")
wr.s3.to_parquet(rows, "s3://lake/pandas/", dataset=True, partition_cols=["day"], database="bench", table="pandas")
urllib.request.urlopen(f"{API}/request/response", data=b"{}").close()
