"""`make smoke`: proves a deployment with a scratch table, through S3's own events and Athena, and cleans up."""

import os
import secrets
import sys
import time
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError
from folders import LEDGER, as_folder
from settings import Refusal

PARQUET = "org.apache.hadoop.hive.ql.io.parquet"
# Each file's bytes, and the rows that Athena must then give.
STEPS = [
    (
        "a new file",
        "id,name,dt\n1,東京,2024/3/5\n2,007,2024/3/6\n",
        [["1", "東京", "2024-03-05"], ["2", "007", "2024-03-06"]],
    ),
    ("its correction", "id,name,dt\n3,corrected,2024/3/7\n", [["3", "corrected", "2024-03-07"]]),
]


def folder(variable: str, name: str) -> tuple[str, str]:
    bucket, _, prefix = os.environ[variable].removeprefix("s3://").partition("/")
    return bucket, f"{as_folder(prefix)}{name}/"


class Smoke:
    def __init__(self) -> None:
        if not all(map(os.environ.get, ("DATABASE", "SOURCES", "TABLES"))):
            raise Refusal(
                "name a served database and the deployment's prefixes, as in: make smoke DATABASE=sales "
                "SOURCES=s3://lake/incoming/ TABLES=s3://lake/tables/"
            )
        session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
        self.s3, self.glue, self.athena = (session.client(service) for service in ("s3", "glue", "athena"))
        self.database, self.table = os.environ["DATABASE"].lower(), f"hivedrop_smoke_{secrets.token_hex(4)}"
        self.source, self.location = folder("SOURCES", self.table), folder("TABLES", self.table)

    def create_table(self) -> None:
        storage = {
            "Columns": [{"Name": "id", "Type": "bigint"}, {"Name": "name", "Type": "string"}],
            "Location": "s3://{}/{}".format(*self.location),
            "InputFormat": f"{PARQUET}.MapredParquetInputFormat",
            "OutputFormat": f"{PARQUET}.MapredParquetOutputFormat",
            "SerdeInfo": {"SerializationLibrary": f"{PARQUET}.serde.ParquetHiveSerDe"},
        }
        table = {
            "Name": self.table,
            "TableType": "EXTERNAL_TABLE",
            "Parameters": {"EXTERNAL": "TRUE", "hivedrop.source": "s3://{}/{}".format(*self.source)},
            "PartitionKeys": [{"Name": "dt", "Type": "date"}],
            "StorageDescriptor": storage,
        }
        self.glue.create_table(DatabaseName=self.database, TableInput=table)

    def query(self) -> list[list[str]] | str:
        """The rows, or why there are none. A query that overlaps a correction may fail."""
        results = {"ResultConfiguration": {"OutputLocation": uri}} if (uri := os.environ.get("ATHENA_RESULTS")) else {}
        started = self.athena.start_query_execution(
            QueryString=f"SELECT id, name, dt FROM {self.table} ORDER BY id",
            QueryExecutionContext={"Database": self.database},
            WorkGroup=os.environ.get("WORKGROUP") or "primary",
            **results,
        )
        query = {"QueryExecutionId": started["QueryExecutionId"]}
        while (status := self.athena.get_query_execution(**query)["QueryExecution"]["Status"])["State"] in (
            "QUEUED",
            "RUNNING",
        ):
            time.sleep(0.5)
        if status["State"] != "SUCCEEDED":
            return str(status.get("StateChangeReason"))
        _header, *rows = self.athena.get_query_results(**query)["ResultSet"]["Rows"]
        return [[cell.get("VarCharValue") for cell in row["Data"]] for row in rows]

    def drop(self, what: str, text: str, expected: list[list[str]]) -> None:
        bucket, prefix = self.source
        self.s3.put_object(Bucket=bucket, Key=f"{prefix}smoke.csv", Body=text.encode(), **encryption())
        started = time.monotonic()
        while (found := self.query()) != expected:
            if time.monotonic() - started > float(os.environ.get("WAIT_SECONDS") or 50):
                raise Refusal(
                    f"{what} did not reach Athena, which gave {found}; see that SOURCES and TABLES are within the "
                    "deployment's prefixes, then read the function's log"
                )
            time.sleep(2)
        print(f"ok: {what} was in Athena after {time.monotonic() - started:.0f} seconds", flush=True)

    def empty(self, bucket: str, prefix: str) -> None:
        for page in self.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            for item in page.get("Contents", []):
                self.s3.delete_object(Bucket=bucket, Key=item["Key"])

    def run(self) -> None:
        self.create_table()
        try:
            for step in STEPS:
                self.drop(*step)
        finally:
            self.empty(*self.source)
            # That deletion's event would fail, and sound an alarm, if the table went from under it.
            time.sleep(5)
            self.glue.delete_table(DatabaseName=self.database, Name=self.table)
            bucket, prefix = self.location
            self.empty(bucket, prefix)
            self.empty(bucket, LEDGER + prefix)
        print("the deployment works, and the scratch table is gone")


def encryption() -> dict[str, Any]:
    given = os.environ.get("ENCRYPTION", "")
    if given.startswith("arn:"):
        return {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": given}
    return {"ServerSideEncryption": given} if given else {}


if __name__ == "__main__":
    try:
        Smoke().run()
    except (Refusal, BotoCoreError, ClientError) as error:
        sys.exit(f"error: {error}")
