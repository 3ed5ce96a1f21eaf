"""`hivedrop.sql` against Trino: the same expressions and queries, on the same rows."""

import csv
import math
import re
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import stack
import trino
from conftest import BINARY

NAN = "NaN"
# fmt: off
SOURCE = {
    "id int": [1, 2, 3, 4, 5, 6, 7],
    "a int": [5, -17, 0, 2147483647, 45, -1, None],
    "b int": [2, -2, 0, 1, 3, -1, None],
    "big bigint": [123456789012345678, -9223372036854775808, 0, 9223372036854775807, 500, -2500, None],
    "x double": [2.5, -0.125, -0.0, 1.0e15, NAN, 1234.565, None],
    "f float": [0.1, -2.5, 0, 16777216, 1.005, 0.00001, None],
    "price decimal(9,2)": ["19.99", "-0.50", "0.00", "1234567.89", "5.00", "-127.55", None],
    "rate decimal(12,6)": ["0.075500", "-1.999950", "0.000000", "1.000000", "-0.000500", "148.255000", None],
    "wide decimal(38,10)": ["1234567890123456789012345.0123456785", "-0.5", "0", "9" * 28, "0.1", "-7.125", None],
    "flag boolean": ["true", "false", "true", "false", None, "true", None],
    "s string": ["090-1234-5678", "東京都港区", "", "Ünï", "a😀b", "ǅß-ŉ", None],
    "t string": [" a.b\\ ", "\u3000都\u00a0", "", "x\ny\nz\n", "50% <off>", "\tÜ", None],
    "digits string": ["12", "-0034", "0", "1.25", "x1", "99999999999", None],
    "doc string": [
        '{"n": 1.50, "名前": "山\\u7530", "o": {"list": [true, "b"]}, "two words": -1e3}',
        '[false, {"n": null}]', "", '"text"', '{"n": "", "o": 12345678901234567890}', "not json", None,
    ],
    "d date": ["2024-01-31", "2024-02-29", "1970-01-01", "2021-01-03", "1969-12-29", "2300-12-31", None],
    "ts timestamp": [
        "2024-03-09 18:30:00.000", "2024-02-29 23:59:59.995", "1970-01-01 00:00:00.000", "2020-12-31 15:00:01.500",
        "1969-12-31 12:05:09.007", "2024-11-03 05:30:00.120", None,
    ],
    "iso string": [
        "2024-03-05T10:20:30.1239+09:00", "2024-03-05", "2024-03-05T23:20Z", "2024-03-05T01:02:03-0330",
        "2024-03-05 10:20:30", "2024-02-30", None,
    ],
    "zone string": ["Asia/Tokyo", "UTC", "+05:45", "Europe/Berlin", "Nowhere", "America/Sao_Paulo", None],
}
# fmt: on
CODES = {"code int": [5, 0, 0, -17, None], "name string": ["090", "", "零", "東京", "none"]}
FOLDER = Path(__file__).with_name("athena")


def sections(file):
    """Each comment of the file, with the lines under it."""
    found = {}
    for line in (FOLDER / file).read_text().splitlines():
        if line.startswith("--"):
            lines = found[line[3:]] = []
        else:
            lines.append(line)
    return {title: lines for title, lines in found.items() if lines}


EXPRESSIONS = sections("expressions.sql")
[QUERIES] = sections("queries.sql").values()


def as_values(name, table):
    def literal(column, cell):
        kind = column.split()[1].replace("string", "varchar").replace("float", "real")
        return f"CAST({'NULL' if cell is None else quoted(str(cell))} AS {kind})"

    rows = (", ".join(map(literal, table, row)) for row in zip(*table.values(), strict=True))
    names = ", ".join(column.split()[0] for column in table)
    return f"{name} ({names}) AS (VALUES {', '.join(f'({row})' for row in rows)})"


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


class Both:
    def __init__(self, engine, moto, folder, zone):
        self.folder, self.zone, self.environment = folder, zone, stack.environment(moto)
        self.engine = engine.in_zone(zone)
        ddl = ""
        for name, table in {"src": SOURCE, "codes": CODES}.items():
            with (folder / f"{name}.csv").open("w", newline="") as file:
                rows = ([r"\N" if cell is None else cell for cell in row] for row in zip(*table.values(), strict=True))
                csv.writer(file).writerows(rows)
            ddl += (
                f"CREATE EXTERNAL TABLE db.{name} ({', '.join(table)}) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' "
                f"LOCATION 's3://lake/{name}/' TBLPROPERTIES ('hivedrop.quote'='\"');"
            )
        ddl += "CREATE EXTERNAL TABLE db.t (id int, v string) STORED AS PARQUET LOCATION 's3://lake/t/' "
        (folder / "t.sql").write_text(ddl + "TBLPROPERTIES ('hivedrop.source'='db.src')")

    def ours(self, query):
        """The rows, without any that were bad, or else the message."""
        settings = [f"sql={query}", f"timezone={self.zone}", "max_bad_rows=100", "sql_rows=any"]
        command = [
            BINARY,
            "convert",
            "src.csv",
            "--ddl",
            "t.sql",
            "--out",
            "out",
            *(f"--set={one}" for one in settings),
        ]
        command += ["--lookup", "codes=codes.csv"] if "codes" in query else []
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True, check=False
        )
        if done.returncode:
            return done.stdout + done.stderr
        return [
            (row["id"], row["v"])
            for file in self.folder.glob("out/*.parquet")
            for row in pq.read_table(file).to_pylist()
        ]

    def theirs(self, query, source=SOURCE):
        return self.engine.query(
            f"WITH {as_values('src', source)}, {as_values('codes', CODES)} SELECT * FROM ({query})"
        )

    def theirs_by_row(self, query):
        """Without the rows on which it fails. A query that Trino cannot plan fails the test."""
        try:
            return self.theirs(query)
        except trino.exceptions.TrinoQueryError:
            rows = []
            for index in range(len(SOURCE["id int"])):
                try:
                    rows += self.theirs(query, {column: [cells[index]] for column, cells in SOURCE.items()})
                except trino.exceptions.TrinoQueryError:
                    continue
            if not rows:
                raise
            return rows


def is_same(ours, theirs):
    """The last digit of a double may differ, as it does between one maths library and another."""
    if ours == theirs or not all(re.fullmatch(r"-?\d\.\d{13,}E-?\d+", text or "") for text in (ours, theirs)):
        return ours == theirs
    return math.isclose(float(ours), float(theirs), rel_tol=1e-15)


def difference(text, ours, theirs):
    if isinstance(ours, str):
        return f"{text}: {ours}"
    ours, theirs = (sorted(rows, key=str) for rows in (ours, theirs))
    if len(ours) == len(theirs) and all(
        a[0] == b[0] and is_same(a[1], b[1]) for a, b in zip(ours, theirs, strict=True)
    ):
        return None
    only_ours, only_theirs = [row for row in ours if row not in theirs], [row for row in theirs if row not in ours]
    return f"{text}: ours {only_ours}, Trino's {only_theirs}"


@pytest.mark.parametrize(
    ("section", "zone"),
    [(section, "UTC") for section in EXPRESSIONS] + [("Zones", "Asia/Tokyo"), ("Formats", "Asia/Tokyo")],
)
def test_an_expression_gives_what_trino_gives(engine, moto, tmp_path, section, zone):
    both, differences = Both(engine, moto, tmp_path, zone), []
    for expression in EXPRESSIONS[section]:
        query = f"SELECT id, CAST({expression} AS varchar) AS v FROM src"
        differences.append(difference(expression, both.ours(query), both.theirs_by_row(query)))
    assert not any(differences), "\n".join(filter(None, differences))


def test_a_query_gives_what_trino_gives(engine, moto, tmp_path):
    both, differences = Both(engine, moto, tmp_path, "UTC"), []
    for inner in QUERIES:
        query = f"SELECT 0 AS id, CAST(v AS varchar) AS v FROM ({inner})"
        differences.append(difference(inner, both.ours(query), both.theirs(query)))
    assert not any(differences), "\n".join(filter(None, differences))


def test_every_listed_function_that_trino_has_is_compared(engine):
    listing = (stack.ROOT / "docs" / "sql.md").read_text().split("## Functions")[1].split("\n#")[0]
    listed = set(re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\|.*", listing))))
    compared = set(re.findall(r"(\w+)\(", "".join(file.read_text() for file in FOLDER.iterdir())))
    assert listed - compared == {"left", "right"}
    assert not {"left", "right"} & {name for name, *_ in engine.query("SHOW FUNCTIONS")}
