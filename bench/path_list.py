"""Each way through hivedrop beyond plain CSV, as DuckDB and Polars take it too. `path_files.py` makes the files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from workloads import numbered, typed

PRICE = "decimal(10,2)"
ORDERS = typed(bigint="id", int="units") | {"price": PRICE, "rate": "double"}
ORDERS |= typed(string="shop code email note", date="day", timestamp="paid_at")
NESTED = {"id": "bigint", "buyer": "struct<email:string,shop:string>", "tags": "array<string>", "rate": "double"}
SHOPS = {"shop": "string", "region": "string"}
WANTED_SHOPS = [f"shop {number}" for number in range(0, 900, 3)]
DAY, MOMENT = "%d/%m/%Y", "%d/%m/%Y %H:%M:%S"
FIXED_WIDTHS = {"id": 10, "units": 4, "price": 9, "shop": 10, "email": 32, "day": 10}

# Is given Polars, and then the file with its columns' types, or for SQL its rows and the lookup's.
WithPolars = Callable[[Any, Any, Any], Any]


@dataclass(frozen=True)
class Way:
    name: str
    title: str
    file: str
    columns: dict[str, str]
    # A query, in which {file}, {types} and {csv} stand for the file, its types, and read_csv's usual options.
    duckdb: str | None
    polars: WithPolars | None
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def sql(self) -> str:
        return self.settings.get("sql", "")

    def ddl(self) -> str:
        """Its target is NAME_db.t, and its files come to s3://lake/in/NAME/orders/."""

        def table(name: str, columns: dict[str, str]) -> str:
            return f"CREATE EXTERNAL TABLE {self.name}_db.{name} ({', '.join(map(' '.join, columns.items()))})"

        texts = [
            f"{table(name, columns)} ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' "
            f"LOCATION 's3://lake/in/{self.name}/{name}/' TBLPROPERTIES ('skip.header.line.count'='1');"
            for name, columns in ([("orders", ORDERS), ("shops", SHOPS)] if self.sql else [])
        ]
        source = f"{self.name}_db.orders" if self.sql else f"s3://lake/in/{self.name}/orders/"
        escaped = {name: value.replace("'", "\\'") for name, value in (self.settings | {"source": source}).items()}
        properties = ", ".join(f"'hivedrop.{name}'='{value}'" for name, value in escaped.items())
        target = f"{table('t', self.columns)} STORED AS PARQUET LOCATION 's3://lake/{self.name}/'"
        return "".join(texts) + f"{target} TBLPROPERTIES ({properties})"


def query(name: str, title: str, columns: dict[str, str], sql: str, polars: WithPolars | None, **peer: str) -> Way:
    """DuckDB runs the same text, but for the functions that `peer` renames."""
    duckdb = sql
    for ours, theirs in peer.items():
        duckdb = duckdb.replace(f"{ours}(", f"{theirs}(")
    return Way(name, title, "orders.csv", columns, peer.get("duckdb", duckdb), polars, {"sql": sql})


SQL = [
    query(
        "filter", "A filter", ORDERS,
        "SELECT * FROM orders WHERE units > 10 AND rate < 0.5e0 AND email LIKE '%.jp'",
        lambda pl, rows, _: rows.filter(pl.col.units > 10, pl.col.rate < 0.5, pl.col.email.str.ends_with(".jp")),
    ),
    query(
        "in_list", "`IN` of 300 values", ORDERS,
        f"SELECT * FROM orders WHERE shop IN ({', '.join(map(repr, WANTED_SHOPS))})",
        lambda pl, rows, _: rows.filter(pl.col.shop.is_in(WANTED_SHOPS)),
    ),
    query(
        "arithmetic", "Arithmetic", typed(bigint="a", double="b c") | {"total": "decimal(20,2)"},
        "SELECT id * 3 + units % 7 AS a, rate * units + 1e0 AS b, abs(rate - 0.5e0) / 2e0 AS c,"
        " price * units - price AS total FROM orders",
        lambda pl, rows, _: rows.select(
            a=pl.col.id * 3 + pl.col.units % 7, b=pl.col.rate * pl.col.units + 1.0, c=(pl.col.rate - 0.5).abs() / 2.0,
            total=pl.col.price * pl.col.units - pl.col.price,
        ),
    ),
    query(
        "text", "Text", typed(bigint="id size", string="a b c d"),
        "SELECT id, length(note) AS size, upper(email) AS a, substr(code, 1, 2) || '/' || shop AS b,"
        " replace(note, ' ', '_') AS c, split_part(email, '@', 2) AS d FROM orders",
        lambda pl, rows, _: rows.select(
            "id", size=pl.col.note.str.len_chars(), a=pl.col.email.str.to_uppercase(),
            b=pl.col.code.str.slice(0, 2) + "/" + pl.col.shop, c=pl.col.note.str.replace_all(" ", "_", literal=True),
            d=pl.col.email.str.split_exact("@", 1).struct[1],
        ),
    ),
    query(
        "dates", "Dates", typed(bigint="id y m age", timestamp="start_at", date="due", string="label"),
        "SELECT id, year(day) AS y, month(paid_at) AS m, date_diff('day', day, DATE '2030-01-01') AS age,"
        " date_trunc('hour', paid_at) AS start_at, day + INTERVAL '30' DAY AS due,"
        " date_format(paid_at, '%Y%m%d') AS label FROM orders",
        lambda pl, rows, _: rows.select(
            "id", y=pl.col.day.dt.year(), m=pl.col.paid_at.dt.month(),
            age=(pl.date(2030, 1, 1) - pl.col.day).dt.total_days(), start_at=pl.col.paid_at.dt.truncate("1h"),
            due=pl.col.day + pl.duration(days=30), label=pl.col.paid_at.dt.strftime("%Y%m%d"),
        ),
        date_format="strftime",
    ),
    query(
        "case", "`CASE` and `coalesce`", typed(bigint="id", string="size", int="n"),
        "SELECT id, CASE WHEN units < 5 THEN 'small' WHEN units < 20 THEN 'medium' ELSE shop END AS size,"
        " coalesce(nullif(units, 7), 0) AS n FROM orders",
        lambda pl, rows, _: rows.select(
            "id",
            size=pl.when(pl.col.units < 5).then(pl.lit("small"))
            .when(pl.col.units < 20).then(pl.lit("medium")).otherwise(pl.col.shop),
            n=pl.when(pl.col.units == 7).then(0).otherwise(pl.col.units),
        ),
    ),
    query(
        "regex", "Regular expressions", typed(bigint="id", string="host rest", boolean="is_even"),
        "SELECT id, regexp_extract(email, '@([a-z]+)', 1) AS host, regexp_replace(code, '^[A-Z]+-', '') AS rest,"
        " regexp_like(code, '[02468]-') AS is_even FROM orders",
        lambda pl, rows, _: rows.select(
            "id", host=pl.col.email.str.extract("@([a-z]+)", 1), rest=pl.col.code.str.replace("^[A-Z]+-", ""),
            is_even=pl.col.code.str.contains("[02468]-"),
        ),
        regexp_like="regexp_matches",
    ),
    query(
        "casts", "Casts", typed(string="a b", int="c", double="d", date="e"),
        "SELECT CAST(id AS varchar) AS a, CAST(day AS varchar) AS b, CAST(substr(shop, 6) AS int) AS c,"
        " CAST(price AS double) AS d, CAST(paid_at AS date) AS e FROM orders",
        lambda pl, rows, _: rows.select(
            a=pl.col.id.cast(pl.String), b=pl.col.day.cast(pl.String), c=pl.col.shop.str.slice(5).cast(pl.Int32),
            d=pl.col.price.cast(pl.Float64), e=pl.col.paid_at.cast(pl.Date),
        ),
    ),
    query(
        "hash", "`sha256`", typed(bigint="id", string="buyer"),
        "SELECT id, lower(to_hex(sha256(to_utf8(email)))) AS buyer FROM orders", None,
        duckdb="SELECT id, sha256(email) AS buyer FROM orders",
    ),
    query(
        "split", "`split`", typed(bigint="id parts", string="middle"),
        "SELECT id, cardinality(split(note, ' ')) AS parts, split(code, '-')[2] AS middle FROM orders",
        lambda pl, rows, _: rows.select(
            "id", parts=pl.col.note.str.split(" ").list.len(), middle=pl.col.code.str.split("-").list.get(1)
        ),
        cardinality="len",
    ),
    query(
        "window", "A window", typed(bigint="id place", string="shop"),
        "SELECT id, shop, row_number() OVER (PARTITION BY shop ORDER BY paid_at, id) AS place FROM orders",
        lambda pl, rows, _: rows.select(
            "id", "shop", place=pl.int_range(1, pl.len() + 1).over("shop", order_by=["paid_at", "id"])
        ),
    ),
    query(
        "group", "`GROUP BY`", typed(string="shop", date="day", bigint="n units") | {"total": "decimal(38,2)"},
        "SELECT shop, day, count(*) AS n, sum(units) AS units, sum(price) AS total FROM orders GROUP BY shop, day",
        lambda pl, rows, _: rows.group_by("shop", "day").agg(
            n=pl.len(), units=pl.col.units.sum(), total=pl.col.price.sum()
        ),
    ),
    query(
        "join", "A join with a lookup", ORDERS | SHOPS,
        "SELECT orders.*, region FROM orders JOIN shops ON orders.shop = shops.shop",
        lambda _, rows, shops: rows.join(shops, on="shop"),
    ),
    query(
        "order", "`ORDER BY`", ORDERS,
        "SELECT * FROM orders ORDER BY paid_at, id",
        lambda _, rows, __: rows.sort("paid_at", "id"),
    ),
]  # fmt: skip


def csv(pl: Any, file: Any, types: Any, **options: Any) -> Any:
    return pl.scan_csv(file, schema=types, **options)


def ndjson(pl: Any, file: Any, types: Any) -> Any:
    """Polars reads no decimal from a JSON number."""
    floats = {name: pl.Float64 for name, kind in types.items() if kind == pl.Decimal}
    return pl.scan_ndjson(file, schema=types | floats).cast(types)


def unpacked(pl: Any, members: Any, types: Any) -> Any:
    return pl.scan_csv(list(members), schema=types)


def zipped(pl: Any, file: Any, types: Any) -> Any:
    import zipfile

    with zipfile.ZipFile(file) as archive:
        return unpacked(pl, map(archive.read, archive.namelist()), types)


def tarred(pl: Any, file: Any, types: Any) -> Any:
    import tarfile

    with tarfile.open(file) as archive:
        return unpacked(pl, (member.read() for entry in archive if (member := archive.extractfile(entry))), types)


def bzipped(pl: Any, file: Any, types: Any) -> Any:
    import bz2

    return unpacked(pl, [bz2.decompress(file.read_bytes())], types)


def fixed_width(pl: Any, file: Any, types: Any) -> Any:
    lines = pl.scan_csv(file, has_header=False, schema={"line": pl.String})
    cells = {name: pl.col.line.str.slice(start, FIXED_WIDTHS[name]).str.strip_chars() for name, start in STARTS.items()}
    return lines.select(**cells).with_columns(pl.col.day.str.to_date("%Y-%m-%d")).cast(types)


def spelt(pl: Any, file: Any, types: Any, **parsed: Any) -> Any:
    """The columns in `parsed` are read as text first."""
    return csv(pl, file, types | dict.fromkeys(parsed, pl.String)).with_columns(**parsed)


STARTS = {name: sum(list(FIXED_WIDTHS.values())[:index]) for index, name in enumerate(FIXED_WIDTHS)}
FIXED_CELLS = ", ".join(
    f"trim(line[{start + 1}:{start + FIXED_WIDTHS[name]}])::{ORDERS[name]} AS {name}" for name, start in STARTS.items()
)
CSV = "FROM read_csv({file}, columns = {types}, {csv})"
JSON = "FROM read_json({file}, columns = {types})"
ZONED_CSV = "SELECT * REPLACE (make_timestamp(epoch_us(paid_at)) AS paid_at) " + CSV.replace("{types}", "{zoned_types}")

FORMATS = [
    Way("jsonl", "JSON lines", "orders.jsonl", ORDERS, JSON, ndjson),
    Way("jsonl_nested", "JSON lines, nested", "nested.jsonl", NESTED, JSON, ndjson),
    Way("json_array", "A JSON array", "orders.json", ORDERS, JSON, None),
    Way("parquet", "Parquet", "orders.parquet", ORDERS, "FROM {file}", lambda pl, file, _: pl.scan_parquet(file)),
    Way("parquet_nested", "Parquet, nested", "nested.parquet", NESTED, "FROM {file}",
        lambda pl, file, _: pl.scan_parquet(file)),
    Way("xlsx", "xlsx", "orders.xlsx", ORDERS, None, lambda pl, file, types: pl.read_excel(file).lazy().cast(types)),
    Way("zip", "A zip of 5,000 members", "orders.zip", ORDERS, None, zipped),
    Way("tar", "A tar.gz of 50 members", "orders.tar.gz", ORDERS, None, tarred),
    Way("bzip2", "bzip2", "orders.csv.bz2", ORDERS, None, bzipped),
    Way("zst", "zstd input", "orders.csv.zst", ORDERS, CSV, csv),
    Way("fixed", "Fixed width", "orders.txt", {name: ORDERS[name] for name in FIXED_WIDTHS},
        f"SELECT {FIXED_CELLS} FROM read_csv({{file}}, columns = struct_pack(line := 'string'), header = false)",
        fixed_width,
        {"format": "fixed"}
        | {f"column.{name}.from": f"bytes({at + 1},{at + FIXED_WIDTHS[name]})" for name, at in STARTS.items()}),
]  # fmt: skip

SETTINGS = [
    Way("wide", "1,000 columns", "1000.csv", numbered(double=1000), CSV, csv),
    Way("wider", "9,000 columns", "9000.csv", numbered(double=9000), CSV, csv),
    Way("inferred", "1,000 columns, with no table", "1000.csv", {}, "FROM {file}",
        lambda pl, file, _: pl.scan_csv(file, infer_schema_length=None)),
    Way("date_format", "Declared date formats", "dates.csv", ORDERS,
        f"{CSV[:-1]}, dateformat = '{DAY}', timestampformat = '{MOMENT}')",
        lambda pl, file, types: spelt(
            pl, file, types, day=pl.col.day.str.to_date(DAY), paid_at=pl.col.paid_at.str.to_datetime(MOMENT)
        ),
        {"date_format": DAY, "timestamp_format": MOMENT}),
    Way("zone", "Times with an offset", "zoned.csv", ORDERS, ZONED_CSV,
        lambda pl, file, types: spelt(
            pl, file, types, paid_at=pl.col.paid_at.str.to_datetime("%Y-%m-%dT%H:%M:%S%:z").dt.replace_time_zone(None)
        )),
    Way("comma", "Decimal commas", "commas.csv", ORDERS, f"{CSV[:-1]}, delim = ';', decimal_separator = ',')",
        lambda pl, file, types: csv(pl, file, types, separator=";", decimal_comma=True),
        {"delimiter": ";", "decimal_mark": ","}),
    Way("nulls", "A null marker", "nulls.csv", ORDERS, f"{CSV[:-1]}, nullstr = 'N/A')",
        lambda pl, file, types: csv(pl, file, types, null_values="N/A"), {"null": "N/A"}),
    Way("delimiter", "A delimiter of three characters", "tildes.csv", ORDERS, f"{CSV[:-1]}, delim = '~|~')", None,
        {"delimiter": "~|~"}),
    Way("bad_rows", "One bad row in 1,000", "bad.csv", ORDERS, f"{CSV[:-1]}, ignore_errors = true)",
        lambda pl, file, types: csv(pl, file, types, ignore_errors=True).drop_nulls("units"), {"max_bad_rows": "1%"}),
    Way("check", "`check`", "orders.csv", ORDERS, f"{CSV} WHERE units > 0 AND price >= 0",
        lambda pl, file, types: csv(pl, file, types).filter(pl.col.units > 0, pl.col.price >= 0),
        {"check": "units > 0 AND price >= 0"}),
    Way("unique", "`unique`", "orders.csv", ORDERS, f"{CSV} QUALIFY count(*) OVER (PARTITION BY id) = 1",
        lambda pl, file, types: csv(pl, file, types).filter(pl.col.id.is_unique()), {"unique": "id"}),
    Way("sort_by", "`sort_by`", "orders.csv", ORDERS, f"{CSV} ORDER BY paid_at",
        lambda pl, file, types: csv(pl, file, types).sort("paid_at"), {"sort_by": "paid_at"}),
]  # fmt: skip

WAYS = {way.name: way for way in SQL + FORMATS + SETTINGS}
