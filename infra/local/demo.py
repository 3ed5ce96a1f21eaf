"""`make demo`: the real function under `cargo lambda watch`, with moto as S3 and Glue."""

import contextlib
import json
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import stack
from runtime import s3_event

EXAMPLE = stack.ROOT / "infra" / "example"
# The sample needs no SQL.
SMALL_BUILD = "--no-default-features"


def step(title: str) -> None:
    print(f"\n== {title}", flush=True)


def demonstrate(endpoint: str, scratch: Path, keep_running: bool) -> None:
    environment = stack.environment(endpoint) | {"HIVEDROP_DATABASES": "sales"}

    def run(*command: str) -> None:
        print(f"$ {shlex.join(command)}", flush=True)
        subprocess.run(command, cwd=stack.ROOT, env=environment, check=True)

    step("Build (a few minutes the first time), and create the table")
    run("cargo", "build", "--locked", SMALL_BUILD)
    run("cargo", "run", "--quiet", SMALL_BUILD, "--", "create", "--ddl", "infra/example/orders.sql")

    step("Upload infra/example/orders.csv to s3://lake/incoming/orders/")
    s3 = stack.client("s3", endpoint)
    s3.create_bucket(Bucket="lake")
    s3.upload_file(str(EXAMPLE / "orders.csv"), "lake", "incoming/orders/orders.csv")
    print((EXAMPLE / "orders.csv").read_text(encoding="utf-8"), end="")

    port = stack.free_port()
    address = ["--invoke-address", "127.0.0.1", "--invoke-port", str(port)]
    invoke = ["cargo", "lambda", "invoke", *address, "--data-file", "events/s3-put.json"]
    log = stack.ROOT / ".tools" / "function.log"
    watch = ["cargo", "lambda", "watch", SMALL_BUILD, "--ignore-changes", *address]
    with log.open("w") as out, stack.server(watch, port, cwd=stack.ROOT, env=environment, stdout=out, stderr=out):
        step(f"Invoke the function, whose log is in {log.relative_to(stack.ROOT)}")
        run(*invoke)
        step("The same event again changes nothing")
        run(*invoke)
        show_table(endpoint, scratch)

        step("An Iceberg table that keeps the newest row of each key, from the change files in infra/example/dms/")
        hivedrop = ["cargo", "run", "--quiet", SMALL_BUILD, "--"]
        run(*hivedrop, "create", "--ddl", "infra/example/dms/customers.sql")
        for file in sorted(
            (EXAMPLE / "dms").glob("*.csv"), key=lambda file: (not file.name.startswith("LOAD"), file.name)
        ):
            key = f"incoming/customers/{file.name}"
            s3.upload_file(str(file), "lake", key)
            run("cargo", "lambda", "invoke", *address, "--data-ascii", json.dumps(s3_event("lake", key)))
        step("Its rows, as PyIceberg reads them")
        rows = stack.iceberg_catalog(endpoint).load_table("sales.customers").scan().to_arrow()
        duckdb.from_arrow(rows).order("id").show(max_width=120)
        if keep_running:
            step("Running until Ctrl-C. In another terminal, from this folder:")
            settings = " ".join(f"{name}={value}" for name, value in stack.aws_settings(endpoint).items())
            print(f'export PATH="$PWD/.tools/venv/bin:$PATH" {settings}\n{shlex.join(invoke)}')
            print(f"cargo run --quiet {SMALL_BUILD} -- status sales.orders", flush=True)
            signal.pause()


def show_table(endpoint: str, scratch: Path) -> None:
    step("Partitions registered in Glue")
    for partition in stack.partitions(stack.client("glue", endpoint), "sales", "orders"):
        print(partition["Values"][0], partition["StorageDescriptor"]["Location"])
    step("The Parquet types and rows, as DuckDB reads them")
    rows = stack.read_table(endpoint, "sales", "orders", scratch)
    if rows is None:
        sys.exit("the function wrote no rows")
    rows.order("order_id").show(max_width=120)


def main() -> None:
    # So that these too stop what was started.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    with contextlib.ExitStack() as started:
        scratch = Path(started.enter_context(tempfile.TemporaryDirectory()))
        demonstrate(started.enter_context(stack.moto()), scratch, keep_running="--serve" in sys.argv)


if __name__ == "__main__":
    main()
