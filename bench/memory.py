"""The function's peak memory on what is hard to bound, on moto. Usage: memory.py BINARY FOLDER [CASE…]

A case that is refused is run again at the size that the refusal names.
"""

import json
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import stack
from runtime import Function, s3_event

BINARY, FOLDER = sys.argv[1], Path(sys.argv[2])
DRAW = random.Random(3)
MIXED = "id bigint, x int, name string, note string"
LOOKUP = (
    "CREATE EXTERNAL TABLE bench.codes (k string, v string) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' "
    "LOCATION 's3://lake/codes/';"
)


def csv(header: str, rows: Iterable[str]) -> bytes:
    return "\n".join([header, *rows, ""]).encode()


def mixed(rows: int) -> bytes:
    line = "{},{},name{:x},{:x}".format
    bits = DRAW.getrandbits
    return csv("id,x,name,note", (line(bits(40), DRAW.randrange(10_000), bits(30), bits(160)) for _ in range(rows)))


def pairs(rows: int) -> bytes:
    return csv("id,p", (f"{number},{number}" for number in range(rows)))


def wide() -> bytes:
    rows = (",".join(f"{DRAW.random() * 1000:.3f}" for _ in range(9000)) for _ in range(1500))
    return csv(",".join(f"c{column}" for column in range(9000)), rows)


def keys() -> bytes:
    return csv("k", (f"key{number * 13:09}" for number in range(100_000)))


def hive(columns: str, more: str = "") -> str:
    return f"CREATE EXTERNAL TABLE bench.t ({columns}) {more} STORED AS PARQUET LOCATION 's3://lake/t/'"


def iceberg(columns: str, more: str = "", name: str = "t") -> str:
    return (
        f"CREATE TABLE bench.{name} ({columns}, file string) {more} LOCATION 's3://lake/{name}/' TBLPROPERTIES "
        f"('table_type'='ICEBERG', 'hivedrop.column.file.from'='$path', 'hivedrop.source'='s3://lake/in-{name}/');"
    )


@dataclass
class Case:
    megabytes: int
    ddl: str
    body: Callable[[], bytes]
    settings: tuple[str, ...] = ()


JOIN = ("sql=SELECT s.k, c.v FROM source s JOIN codes c ON c.k = s.k",)
CASES = {
    "sort": Case(128, hive(MIXED), lambda: mixed(3_000_000), ("sql=SELECT * FROM source ORDER BY note",)),
    "window": Case(
        128,
        hive(MIXED + ", total bigint"),
        lambda: mixed(3_000_000),
        ("sql=SELECT *, sum(CAST(x AS bigint)) OVER () AS total FROM source",),
    ),
    "windows": Case(
        256,
        hive(MIXED + ", total bigint, most string"),
        lambda: mixed(3_000_000),
        ("sql=SELECT *, count(*) OVER (PARTITION BY x) AS total, max(name) OVER () AS most FROM source",),
    ),
    "columns": Case(128, hive(", ".join(f"c{column} double" for column in range(9000))), wide),
    "partitions": Case(128, iceberg(MIXED, "PARTITIONED BY (x)"), lambda: mixed(300_000)),
    "wrong-partitions": Case(256, hive("id int", "PARTITIONED BY (p int)"), lambda: pairs(3_000_000)),
    "lookup": Case(1769, LOOKUP + hive("k string, v string"), keys, JOIN),
    "small-lookup": Case(128, LOOKUP + hive("k string, v string"), keys, JOIN),
    "upsert": Case(128, iceberg("id bigint, p int"), lambda: pairs(5_000_000), ("write=upsert", "key=id")),
    "unique": Case(128, hive("id bigint, p int"), lambda: pairs(10_000_000), ("unique=id",)),
    "unique-repeat": Case(128, hive("id bigint, p int"), lambda: pairs(10_000_000) + b"7,0\n", ("unique=id",)),
    "neighbours": Case(
        128,
        "".join(iceberg(MIXED, name=f"busy{number}") for number in range(50)) + hive(MIXED),
        lambda: mixed(1),
    ),
}


def add_snapshots(moto: str) -> None:
    """Gives each neighbour the metadata of five days at a file a minute."""
    s3 = stack.client("s3", moto)
    for key in stack.keys(s3, "lake", "busy"):
        metadata = json.load(s3.get_object(Bucket="lake", Key=key)["Body"])
        summary = {"operation": "append"} | {f"total-of-kind-{kind}": "1000000" for kind in range(10)}
        snapshot = {"sequence-number": 0, "timestamp-ms": 0, "manifest-list": f"s3://lake/{key}", "summary": summary}
        metadata["snapshots"] = [snapshot | {"snapshot-id": number} for number in range(1, 7201)]
        s3.put_object(Bucket="lake", Key=key, Body=json.dumps(metadata))


def run(name: str, case: Case, moto: str) -> None:
    s3, environment = stack.client("s3", moto), stack.environment(moto) | {"HIVEDROP_DATABASES": "bench"}
    s3.create_bucket(Bucket="lake")
    (ddl := FOLDER / "table.sql").write_text(case.ddl)
    settings = [f"--set={setting}" for setting in ("source=s3://lake/in/", *case.settings)]
    subprocess.run([BINARY, "create", f"--ddl={ddl}", *settings], env=environment, check=True, capture_output=True)
    add_snapshots(moto)
    if LOOKUP in case.ddl:
        codes = "".join(f"key{number:09},value{DRAW.getrandbits(60):015x}\n" for number in range(1_300_000))
        s3.put_object(Bucket="lake", Key="codes/all.csv", Body=codes)
    s3.put_object(Bucket="lake", Key="in/a.csv", Body=(body := case.body()))
    sizes = [case.megabytes]
    while sizes:
        function, started = Function([BINARY], environment, megabytes := sizes.pop()), time.perf_counter()
        answer = function.invoke(s3_event("lake", "in/a.csv"))
        seconds, peak = time.perf_counter() - started, function.peak_megabytes()
        function.kill()
        said = answer.get("errorMessage") or answer["loads"][0]["outcome"]
        print(f"| {name}, {len(body) / 1e6:.0f} MB | {megabytes} | {peak:.0f} | {seconds:.1f} | {said} |", flush=True)
        sizes += map(int, re.findall(r"give the function (\d+) MB", said))


if __name__ == "__main__":
    print("| Case | Function MB | Peak MB | Seconds | Outcome |")
    for name in sys.argv[3:] or CASES:
        with stack.moto() as moto:
            run(name, CASES[name], moto)
