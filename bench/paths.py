"""Times every path: the command beside its peers, on a large file and a small one, and then the function.

Usage: paths.py BINARY FOLDER [NAME...]
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from path_list import FORMATS, SETTINGS, SQL, Way
from workloads import COMPARED, Workload

HERE = Path(__file__).resolve().parent
BINARY, FOLDER = sys.argv[1], Path(sys.argv[2])
OUT = FOLDER / "out"
WAY_ROWS = {FOLDER / "paths" / "large": 430_000, FOLDER / "paths" / "small": 4300}
ROUNDS = 3
PEER_NAMES = {"duckdb": "DuckDB", "polars": "Polars", "pyarrow": "pyarrow", "chdb": "chdb"}


@dataclass
class Case:
    name: str
    title: str
    large: Path
    small: Path
    peers: list[str]
    peer_script: str
    # Empty where the table is to be inferred.
    ddl: str
    database: str
    source: str
    has_lookup: bool = False

    def ddl_option(self) -> str:
        (FOLDER / "case.sql").write_text(self.ddl)
        return f"--ddl={FOLDER}/case.sql"


@dataclass(order=True)
class Timing:
    """On one core the seconds are the processor's, and on two the clock's."""

    seconds: float
    peak_mb: float
    output_bytes: int


def of_workload(workload: Workload) -> Case:
    peers = list(PEER_NAMES) if workload.encoding == "utf-8" else ["polars", "pyarrow"]
    large, small, name = workload.file(FOLDER), workload.file(FOLDER / "small"), workload.name
    return Case(name, workload.title, large, small, peers, "peers.py", workload.ddl(), "bench", f"in/{name}/")


def of_way(way: Way) -> Case:
    peers = [name for name, work in (("duckdb", way.duckdb), ("polars", way.polars)) if work]
    large, small = (folder / way.file for folder in WAY_ROWS)
    ddl, database, source = way.ddl() if way.columns else "", f"{way.name}_db", f"in/{way.name}/orders/"
    return Case(way.name, way.title, large, small, peers, "path_peers.py", ddl, database, source, "shops" in way.sql)


def script(name: str, *arguments: object) -> list[str]:
    return [sys.executable, str(HERE / name), *map(str, arguments)]


def command(tool: str, case: Case, file: Path, cores: int) -> list[str]:
    if tool != "hivedrop":
        return script(case.peer_script, tool, case.name, file.parent, OUT, cores)
    options = [case.ddl_option()] if case.ddl else []
    options += [f"--lookup=shops={file.parent}/shops.csv"] if case.has_lookup else []
    return [BINARY, "convert", str(file), f"--out={OUT}", f"--threads={cores}", *options]


def measure(tool: str, case: Case, file: Path, cores: int) -> Timing:
    def confine() -> None:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    words, started = command(tool, case, file, cores), time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, preexec_fn=confine) as process:
        said = process.stdout.read().decode() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    seconds = [usage.ru_utime + usage.ru_stime, time.perf_counter() - started]
    if status:
        sys.exit(f"{tool} failed on {case.name}: {said[-2000:]}")
    if tool != "hivedrop":
        seconds = [float(word) for word in said.split()[-2:]]
    output = sum(path.stat().st_size for path in OUT.rglob("*.parquet"))
    return Timing(seconds[cores - 1], usage.ru_maxrss * 1024 / 1e6, output)


def compare(case: Case, file: Path, cores: int) -> dict[str, Timing]:
    """The best of each tool's runs, since a virtual machine's pauses only add time. A peer far behind runs once."""
    best, digests = {}, {}
    for tool in ["hivedrop", *case.peers]:
        best[tool] = measure(tool, case, file, cores)
        if (file, cores) == (case.large, 1):
            digests[tool] = subprocess.check_output(script(case.peer_script, "digest", case.name, OUT))
    if len(set(digests.values())) > 1:
        sys.exit(f"the outputs of {case.name} differ: {digests}")
    fastest = min(best[peer].seconds for peer in case.peers)
    for tool in ["hivedrop", *(peer for peer in case.peers if best[peer].seconds < 1.3 * fastest)] * (ROUNDS - 1):
        best[tool] = min(best[tool], measure(tool, case, file, cores))
    return best


def in_function(case: Case, moto: str) -> list[float]:
    """The processor's seconds in a function of one core: for the large file, and before it its start and the small."""
    import stack
    from runtime import Function, s3_event

    s3, environment = stack.client("s3", moto), stack.environment(moto) | {"HIVEDROP_DATABASES": case.database}
    subprocess.run([BINARY, "create", case.ddl_option()], env=environment, check=True, capture_output=True)
    if case.has_lookup:
        s3.upload_file(case.small.parent / "shops.csv", "lake", f"in/{case.name}/shops/shops.csv")
    function = Function(["taskset", "-c", "0", BINARY], environment, 1024)
    spent: list[float] = []
    for number, file in enumerate([case.small, case.large]):
        key = f"{case.source}{number}-{file.name}"
        s3.upload_file(file, "lake", key)
        answer = function.invoke(s3_event("lake", key))
        if [load["outcome"] for load in answer.get("loads", [])] != ["loaded"]:
            sys.exit(f"the function failed on {case.name}: {answer}")
        spent.insert(0, function.processor_seconds() - sum(spent))
        s3.delete_object(Bucket="lake", Key=key)
    function.kill()
    return spent


def all_in_function(cases: list[Case]) -> dict[str, list[float]]:
    # Imported only now, since a child's peak memory and the cost of starting it grow with its parent's.
    import stack

    with stack.moto() as moto:
        stack.client("s3", moto).create_bucket(Bucket="lake")
        return {case.name: in_function(case, moto) for case in cases if case.ddl}


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def figures(numbers: list[float], places: int = 2) -> str:
    return " / ".join(f"{number:.{places}f}" for number in numbers)


def report(case: Case, trials: list[dict[str, Timing]], function: list[float] | None) -> list[float]:
    """Prints its row, and returns its ratios."""
    ratios = [min(trial[peer].seconds for peer in case.peers) / trial["hivedrop"].seconds for trial in trials]
    ours, fastest = trials[0]["hivedrop"], min(case.peers, key=lambda peer: trials[0][peer])
    smallest = min(trials[0][peer].output_bytes for peer in case.peers if peer in ("duckdb", "polars"))
    row(
        f"{case.title}, {case.large.stat().st_size / 1e6:.0f} MB",
        f"{ours.seconds * 1000:.0f}",
        f"{trials[0][fastest].seconds * 1000:.0f} {PEER_NAMES[fastest]}",
        figures(ratios),
        figures([seconds * 1000 for seconds in function], 0) if function else "Needs a table",
        f"{max(trial['hivedrop'].peak_mb for trial in trials):.0f}",
        f"{ours.output_bytes / smallest:.2f}",
    )
    return ratios


def main(names: list[str]) -> None:
    for folder, rows in WAY_ROWS.items():
        if not (folder / "orders.tar.gz").exists():
            subprocess.run(script("path_files.py", folder, rows), check=True)
    groups = {
        "Plain text": [of_workload(workload) for workload in COMPARED],
        "Text with settings": [of_way(way) for way in SETTINGS],
        "Other formats": [of_way(way) for way in FORMATS],
        "SQL": [of_way(way) for way in SQL],
    }
    cases = [case for group in groups.values() for case in group if case.name in names or not names]
    trials = {}
    for case in cases:
        print(case.name, end=" ", file=sys.stderr, flush=True)
        trials[case.name] = [compare(case, case.large, 1), compare(case, case.large, 2), compare(case, case.small, 1)]
    function, chart = all_in_function(cases), {}
    print(file=sys.stderr)
    row("", "hivedrop", "Fastest peer", "Ratio: one core / two / small", "Function: large / small", "Peak MB", "Output")
    for title, group in groups.items():
        if ratios := [report(case, trials[case.name], function.get(case.name)) for case in group if case in cases]:
            means = [statistics.geometric_mean(trial) for trial in zip(*ratios, strict=True)]
            row(f"**{title}**, the geometric mean", "", "", f"**{figures(means)}**", "", "", "")
            chart[title] = [one_core for one_core, *_ in ratios]
    if not names:
        picture = HERE.parent / "docs" / "speed.svg"
        subprocess.run(script("chart.py", picture), input=json.dumps(chart), text=True, check=True)


if __name__ == "__main__":
    main(sys.argv[3:])
