"""The benchmark's tables. `data.py` makes their files."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    columns: dict[str, str]
    partition: str | None = None
    suffix: str = "csv"
    encoding: str = "utf-8"
    compression: str = "snappy"
    has_line_breaks: bool = False

    @property
    def delimiter(self) -> str:
        return "\t" if self.suffix == "tsv" else ","

    def file(self, folder: Path) -> Path:
        return folder / f"{self.name}.{self.suffix}"

    def ddl(self) -> str:
        columns = ", ".join(f"{name} {kind}" for name, kind in self.columns.items() if name != self.partition)
        by = f"PARTITIONED BY ({self.partition} {self.columns[self.partition]})" if self.partition else ""
        return (
            f"CREATE EXTERNAL TABLE bench.{self.name} ({columns}) {by} STORED AS PARQUET "
            f"LOCATION 's3://lake/{self.name}/' TBLPROPERTIES ('hivedrop.source'='s3://lake/in/{self.name}/', "
            f"'hivedrop.encoding'='{self.encoding}', 'parquet.compression'='{self.compression}')"
        )


def typed(**names_by_type: str) -> dict[str, str]:
    return {name: kind for kind, names in names_by_type.items() for name in names.split()}


LINEITEM = (
    typed(bigint="l_orderkey l_partkey l_suppkey", int="l_linenumber")
    | dict.fromkeys(["l_quantity", "l_extendedprice", "l_discount", "l_tax"], "decimal(15,2)")
    | typed(string="l_returnflag l_linestatus", date="l_shipdate l_commitdate l_receiptdate")
    | typed(string="l_shipinstruct l_shipmode l_comment")
)
MIXED = typed(tinyint="t", smallint="s", int="i", bigint="b", double="d", boolean="ok", string="code note")
MIXED |= typed(date="seen_on", timestamp="seen_at") | {"day": "date"}

REVIEWS = typed(bigint="id", timestamp="written_at", string="shop title body")


def numbered(**counts: int) -> dict[str, str]:
    return {f"{kind[0]}{number}": kind for kind, count in counts.items() for number in range(count)}


MAIN = [
    Workload("lineitem", "TPC-H lineitem", LINEITEM),
    Workload("mixed", "Ten types, 31 partitions", MIXED, partition="day", suffix="tsv"),
    Workload("doubles", "A date and 40 doubles", {"day": "date"} | {f"v{n}": "double" for n in range(40)}),
    Workload("japanese", "Quoted Japanese text", REVIEWS, has_line_breaks=True),
]
# Of about 100 MB each.
SHAPES = [
    Workload("prices", "40 prices of 40,000 values", numbered(double=40)),
    Workload("quotes", "Long Japanese, many quotes", REVIEWS, has_line_breaks=True),
    Workload("few", "100 values a column", numbered(bigint=6, string=6)),
    Workload("some", "40,000 values a column", numbered(bigint=6, string=6)),
    Workload("distinct", "All values distinct", numbered(bigint=6, string=6)),
    Workload("sparse", "Mostly empty", {"id": "bigint"} | numbered(bigint=20, double=20, string=20)),
    Workload("short", "Short rows", numbered(int=2)),
    Workload("long", "Rows of 20 KB", numbered(bigint=1, string=1)),
    Workload("gzip", "gzip input", MIXED, suffix="csv.gz"),
    Workload("cp932", "CP932 input", REVIEWS, encoding="cp932", has_line_breaks=True),
    Workload("zstd", "zstd output", MIXED, compression="zstd"),
]
COMPARED = MAIN + SHAPES
EXTREME = [
    Workload("scattered", "5,000 partitions", MIXED, partition="day", suffix="tsv"),
    Workload("wide", "2,000 columns", {f"v{n}": "double" for n in range(2000)}),
]
BY_NAME = {workload.name: workload for workload in COMPARED + EXTREME}
