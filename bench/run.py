"""`make bench`, on Linux.

Usage: run.py TARGET [speed] [scale] [function] [formats] [tables] [memory] [cost] [scans]

PATHS in the environment names some of the paths that `speed` takes.
This process imports nothing large, since a child's peak memory starts from its parent's.
"""

import os
import resource
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from workloads import BY_NAME, COMPARED, EXTREME, MAIN, Workload

HERE = Path(__file__).resolve().parent
RELEASE = Path(sys.argv[1]).resolve() / "release"
FOLDER = RELEASE.parent / "bench"
OUT = FOLDER / "out"
SCHEMA = FOLDER / "schema.parquet"
ROUNDS = 5


@dataclass
class Result:
    seconds: float
    peak_mb: float


def script(name: str, *arguments: object) -> list[str]:
    return [sys.executable, str(HERE / name), *map(str, arguments)]


def measure(tool: str, workload: Workload, cores: int, file: Path | None = None) -> Result:
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    file, ddl = file or workload.file(FOLDER), FOLDER / f"{workload.name}.sql"
    command = {
        "hivedrop": [f"{RELEASE}/hivedrop", "convert", str(file), f"--ddl={ddl}", f"--out={OUT}", f"--threads={cores}"],
        "arrow-rs": [f"{RELEASE}/examples/arrow_baseline", str(file), str(SCHEMA), f"{OUT}/0.parquet"],
    }[tool]

    def confine() -> None:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=confine) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"{tool} failed on {workload.name}")
    return Result(seconds, usage.ru_maxrss * 1024 / 1e6)


def best(results: list[Result]) -> Result:
    """A virtual machine's pauses only ever add time, and are as long as the shorter runs."""
    seconds = min(result.seconds for result in results)
    return Result(seconds, max(result.peak_mb for result in results))


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def speed() -> None:
    subprocess.run(script("paths.py", RELEASE / "hivedrop", FOLDER, *os.environ.get("PATHS", "").split()), check=True)


def repeated(workload: Workload, times: int) -> Path:
    """The workload's rows, `times` over."""
    path = FOLDER / f"repeated.{workload.suffix}"
    with workload.file(FOLDER).open("rb") as source, path.open("wb") as target:
        header = source.readline()
        target.write(header)
        for _ in range(times):
            source.seek(len(header))
            shutil.copyfileobj(source, target)
    os.sync()
    return path


def scale() -> None:
    row("2 cores", "seconds", "peak MB", "files", "at 10x: seconds", "at 10x: peak MB")
    for workload in MAIN + EXTREME:
        small = best([measure("hivedrop", workload, 2) for _ in range(ROUNDS)])
        files = len(list(OUT.rglob("*.parquet")))
        tenfold = repeated(workload, 10)
        large = best([measure("hivedrop", workload, 2, tenfold) for _ in range(3 if workload in MAIN else 1)])
        row(workload.title, small.seconds, round(small.peak_mb), files, large.seconds, round(large.peak_mb))
    lineitem = BY_NAME["lineitem"]
    gigabyte = repeated(lineitem, 4)
    measure("hivedrop", lineitem, 2)
    shutil.copy(next(OUT.glob("*.parquet")), SCHEMA)
    for tool in ("hivedrop", "arrow-rs"):
        result = best([measure(tool, lineitem, 2, gigabyte) for _ in range(ROUNDS)])
        row(f"1 GB of lineitem, {tool}", result.seconds, round(result.peak_mb))


def tables() -> None:
    subprocess.run(script("tables.py", RELEASE / "hivedrop", FOLDER), check=True)


def function() -> None:
    subprocess.run(script("function.py", RELEASE / "hivedrop", FOLDER), check=True)


def formats() -> None:
    subprocess.run(script("formats.py", RELEASE / "hivedrop", FOLDER), check=True)


def memory() -> None:
    subprocess.run(script("memory.py", RELEASE / "hivedrop", FOLDER), check=True)


def cost() -> None:
    subprocess.run(script("cost.py", RELEASE / "hivedrop", FOLDER), check=True)


def scans() -> None:
    subprocess.run(script("scans.py", RELEASE / "hivedrop", FOLDER), check=True)


def main() -> None:
    (FOLDER / "small").mkdir(parents=True, exist_ok=True)
    for workload in COMPARED + EXTREME:
        (FOLDER / f"{workload.name}.sql").write_text(workload.ddl())
        if not workload.file(FOLDER / "small").exists():
            subprocess.run(script("data.py", workload.name, FOLDER), check=True)
    for part in (speed, scale, function, formats, tables, memory, cost, scans):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part()


if __name__ == "__main__":
    main()
