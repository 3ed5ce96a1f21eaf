"""The whole function: large objects over a link paced like Lambda's, and cold starts. Usage: function.py BINARY FOLDER

The function has one core, or at 10 GB two, which it shares with the paced server.
"""

import gzip
import itertools
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import stack
from paced_s3 import PacedS3
from runtime import Function, s3_event
from workloads import BY_NAME

BINARY, FOLDER = sys.argv[1], Path(sys.argv[2])
BYTES_PER_SECOND = 78e6
# What a function of 10 GB can be given, and what one connection to S3 gives.
LARGE_TOTAL, ONE_CONNECTION = 375e6, 90e6
SOURCES = itertools.count()


def create(name: str, environment: dict[str, str]) -> None:
    subprocess.run([BINARY, "create", f"--ddl={FOLDER}/{name}.sql"], env=environment, check=True, capture_output=True)


def source(name: str) -> tuple[bytes, bytes]:
    """The header and the rows. Each call adds one more row, as a file with another's bytes is not loaded."""
    header, rows = BY_NAME[name].file(FOLDER).read_bytes().split(b"\n", 1)
    first_row = b"" if BY_NAME[name].has_line_breaks else rows[: rows.index(b"\n") + 1]
    return header + b"\n" + first_row * next(SOURCES), rows


def invoke(command: list[str], environment: dict[str, str], key: str, megabytes: int) -> tuple[float, Function]:
    started = time.perf_counter()
    cores = "0,1" if megabytes > 1769 else "0"
    function = Function(["taskset", "-c", cores, *command], environment | {"HIVEDROP_DATABASES": "bench"}, megabytes)
    answer = function.invoke(s3_event("lake", key))
    if "errorType" in answer or any(load["outcome"] != "loaded" for load in answer.get("loads", [])):
        sys.exit(str(answer))
    return time.perf_counter() - started, function


def large_objects(moto: str) -> None:
    s3, glue = PacedS3(moto, BYTES_PER_SECOND), stack.client("glue", moto)
    environment = stack.environment(s3.endpoint)
    print("| input | function MB | object MB | seconds | / download time | peak MB |")
    runs = [
        ("lineitem", "plain", 1769),
        ("mixed", "plain", 1769),
        ("lineitem", "gzip", 1769),
        ("japanese", "cp932", 1769),
    ]
    for number, (name, form, megabytes) in enumerate([*runs, ("lineitem", "plain", 128), ("mixed", "plain", 128)]):
        pieces = list(source(name))
        if form == "gzip":
            pieces = [gzip.compress(piece, 1) for piece in pieces]
        elif form == "cp932":
            pieces = [piece.decode().encode(form) for piece in pieces]
            table = glue.get_table(DatabaseName="bench", Name=name)["Table"]
            table["Parameters"]["hivedrop.encoding"] = form
            glue.update_table(
                DatabaseName="bench", TableInput={k: table[k] for k in ("Name", "Parameters", "StorageDescriptor")}
            )
        s3.pieces = pieces[:1] + pieces[1:] * 4
        size = sum(map(len, s3.pieces))
        key = f"in/{name}/{number}.{'gz' if form == 'gzip' else 'csv'}"
        seconds, function = invoke([BINARY], environment, key, megabytes)
        peak = function.peak_megabytes()
        function.kill()
        ratio = seconds / (size / BYTES_PER_SECOND)
        print(
            f"| {name}, {form} | {megabytes} | {size / 1e6:.0f} | {seconds:.1f} | {ratio:.2f} | {peak:.0f} |",
            flush=True,
        )


def large_function(moto: str) -> None:
    for total in (LARGE_TOTAL, BYTES_PER_SECOND):
        s3 = PacedS3(moto, total, ONE_CONNECTION)
        times = []
        for number in range(3 if total == LARGE_TOTAL else 1):
            header, rows = source("lineitem")
            s3.pieces = [header, *[rows] * 4]
            seconds, function = invoke(
                [BINARY], stack.environment(s3.endpoint), f"in/lineitem/{total}-{number}.csv", 10240
            )
            times.append((seconds, function.peak_megabytes()))
            function.kill()
        seconds, peak = statistics.median_low(times)
        download = sum(map(len, s3.pieces)) / total
        print(
            f"| lineitem at {total / 1e6:.0f} MB/s | 10240 | {seconds:.2f} s | download {download:.2f} s | "
            f"{peak:.0f} MB |",
            flush=True,
        )


def cold_starts(moto: str) -> None:
    with BY_NAME["mixed"].file(FOLDER).open() as file:
        header, *rows = (file.readline() for _ in range(9))
    handlers = {
        "hivedrop": [BINARY],
        "awswrangler": [sys.executable, str(Path(__file__).with_name("wrangler_handler.py"))],
    }
    for name, command in handlers.items():
        times = []
        for number in range(9):
            key = f"in/mixed/{name}-{number}.tsv"
            body = header + "".join(row.rsplit("\t", 1)[0] + f"\t2024-01-0{number + 1}\n" for row in rows)
            stack.client("s3", moto).put_object(Bucket="lake", Key=key, Body=body)
            seconds, function = invoke(command, stack.environment(moto), key, 1769)
            function.kill()
            times.append(seconds)
        print(f"cold start, {len(body)} bytes, {name}: {statistics.median(times) * 1000:.0f} ms", flush=True)


def main() -> None:
    os.sched_setaffinity(0, os.sched_getaffinity(0) - {0})
    with stack.moto() as moto:
        stack.client("s3", moto).create_bucket(Bucket="lake")
        for name in ("lineitem", "mixed", "japanese"):
            create(name, stack.environment(moto))
        cold_starts(moto)
        large_function(moto)
        large_objects(moto)


if __name__ == "__main__":
    main()
