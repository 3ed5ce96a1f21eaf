"""moto on 127.0.0.1 as S3 and Glue, and an environment that can reach nothing else."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import boto3
import duckdb

ROOT = Path(__file__).resolve().parents[2]
REGION = "us-east-1"


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def aws_settings(endpoint: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }


def environment(endpoint: str) -> dict[str, str]:
    """The caller's environment, without any real AWS account."""
    return {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | aws_settings(endpoint)


def client(service: str, endpoint: str) -> Any:
    return boto3.client(
        service, endpoint_url=endpoint, region_name=REGION, aws_access_key_id="testing", aws_secret_access_key="testing"
    )


@contextlib.contextmanager
def server(command: Sequence[str], port: int, **options: Any) -> Iterator[None]:
    """Runs a command until it listens on `port`, and afterwards stops it with all its children."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    try:
        give_up = time.monotonic() + 120
        while not is_listening(port):
            if process.poll() is not None or time.monotonic() > give_up:
                raise RuntimeError(f"{' '.join(command)} did not start")
            time.sleep(0.05)
        yield
    finally:
        for stop in (signal.SIGINT, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, stop)
                process.wait(10)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def moto() -> Iterator[str]:
    """Yields the endpoint."""
    port = free_port()
    command = [sys.executable, str(Path(__file__).with_name("moto_server.py")), "-H", "127.0.0.1", "-p", str(port)]
    with server(command, port, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        yield f"http://127.0.0.1:{port}"


def iceberg_catalog(endpoint: str) -> Any:
    """PyIceberg's view of the catalog."""
    from pyiceberg.catalog.glue import GlueCatalog

    access = {"endpoint": endpoint, "region": REGION, "access-key-id": "testing", "secret-access-key": "testing"}
    return GlueCatalog(
        "local", **{f"{service}.{name}": value for service in ("glue", "s3") for name, value in access.items()}
    )


def keys(s3: Any, bucket: str, prefix: str) -> list[str]:
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    return [item["Key"] for page in pages for item in page.get("Contents", [])]


def partitions(glue: Any, database: str, table: str) -> list[Any]:
    pages = glue.get_paginator("get_partitions").paginate(DatabaseName=database, TableName=table)
    return sorted((found for page in pages for found in page["Partitions"]), key=lambda found: found["Values"])


def read_table(endpoint: str, database: str, table: str, scratch: Path) -> duckdb.DuckDBPyRelation | None:
    """What Athena would read, the files of registered partitions, copied to `scratch` and opened by DuckDB."""
    s3, glue = client("s3", endpoint), client("glue", endpoint)
    definition = glue.get_table(DatabaseName=database, Name=table)["Table"]
    files = []
    for holder in partitions(glue, database, table) if definition.get("PartitionKeys") else [definition]:
        bucket, prefix = holder["StorageDescriptor"]["Location"].removeprefix("s3://").split("/", 1)
        for key in keys(s3, bucket, prefix):
            (scratch / key).parent.mkdir(parents=True, exist_ok=True)
            (scratch / key).write_bytes(s3.get_object(Bucket=bucket, Key=key)["Body"].read())
            files.append(str(scratch / key))
    return duckdb.read_parquet(files, hive_partitioning=True) if files else None
