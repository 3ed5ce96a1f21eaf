"""Awkward files in a small function, and refusals.

Usage: formats.py BINARY FOLDER
"""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import stack
from runtime import Function, s3_event

BINARY, FOLDER = sys.argv[1], Path(sys.argv[2]) / "awkward"
DOUBLES = ", ".join(f"v{n} double" for n in range(100))
IN_SMALL_FUNCTION = [
    ("cells.csv", "s string", 1),
    ("struct.csv", f"id int, s struct<{','.join(f'f{n}:bigint' for n in range(200))}>", 1),
    ("doubles.parquet", DOUBLES, 1),
    ("bad.csv", DOUBLES, 16),
]
ORDINARY = "id bigint, price decimal(8,2), at timestamp, shop string, note string"
PAST_LIMITS = ["members.zip", "one-line.zip", "strings.xlsx", "one-cell.xlsx", "huge.xlsx", "keys.jsonl"]


def write_ddl(table: str, columns: str) -> Path:
    path = FOLDER / "table.sql"
    path.write_text(
        f"CREATE EXTERNAL TABLE bench.{table} ({columns}) STORED AS PARQUET LOCATION 's3://lake/{table}/' "
        f"TBLPROPERTIES ('hivedrop.source'='s3://lake/in/{table}/')"
    )
    return path


def convert(name: str, columns: str) -> tuple[float, float, str]:
    """Seconds, peak MB and any error, on one core and within 512 MB and 30 seconds."""

    def confine() -> None:
        os.sched_setaffinity(0, {0})
        resource.setrlimit(resource.RLIMIT_DATA, (512 << 20, 512 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    command = [BINARY, "convert", f"{FOLDER}/{name}", f"--ddl={write_ddl('t', columns)}", f"--out={FOLDER}/out"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=confine) as process:
        said = process.stderr.read().decode() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if os.WIFSIGNALED(status):
        sys.exit(f"{name} was killed")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6, said.partition("\n")[0].rpartition(name)[2]


def in_small_function(moto: str) -> None:
    s3, environment = stack.client("s3", moto), stack.environment(moto) | {"HIVEDROP_DATABASES": "bench"}
    s3.create_bucket(Bucket="lake")
    ordinary = [(name, ORDINARY, 1) for name in ("large.zip", "large.jsonl", "small.xlsx", "large.xlsx")]
    for number, (name, columns, copies) in enumerate(IN_SMALL_FUNCTION + ordinary):
        ddl = write_ddl(f"t{number}", columns)
        subprocess.run([BINARY, "create", f"--ddl={ddl}"], env=environment, check=True, capture_output=True)
        keys = [f"in/t{number}/{copy}-{name}" for copy in range(copies)]
        for key in keys:
            s3.upload_file(FOLDER / name, "lake", key)
        function = Function([BINARY], environment, 128)
        answer = function.invoke({"Records": [s3_event("lake", key)["Records"][0] for key in keys]})
        ending = answer["errorMessage"].split(": ", 1)[1][:110] if "errorType" in answer else "loaded"
        print(f"| {copies} of {name} in 128 MB | {function.peak_megabytes():.0f} MB | {ending} |", flush=True)
        function.kill()


def main() -> None:
    if not FOLDER.exists():
        subprocess.run([sys.executable, Path(__file__).with_name("awkward.py"), FOLDER], check=True)
    for name in PAST_LIMITS:
        print("| {} | {:.2f} s | {:.0f} MB | {} |".format(name, *convert(name, "s string")), flush=True)
    with stack.moto() as moto:
        in_small_function(moto)


if __name__ == "__main__":
    main()
