"""What we write, as Trino, DuckDB and an older Polars read it."""

import csv
import io
import os
import random
import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow.parquet as pq
import pytest
import stack
import trino


@pytest.mark.parametrize("codec", ["snappy", "ZSTD", "gzip", "uncompressed"])
def test_every_type_arrives_as_itself(lake, codec):
    cells = {
        "tinyint": ("-128", -128),
        "smallint": ("32767", 32767),
        "int": ("7", 7),
        "bigint": ("9007199254740993", 9007199254740993),
        "float": ("0.5", 0.5),
        "double": ("0.1", 0.1),
        "decimal(1,0)": ("-9", Decimal(-9)),
        "decimal(18,3)": ("-123456789012345.678", Decimal("-123456789012345.678")),
        "decimal(9,2)": ("-1.5", Decimal("-1.50")),
        "decimal(38,10)": ("1e27", Decimal(10**27)),
        "boolean": ("yes", True),
        "char(2)": ("東京", "東京"),
        "varchar(3)": ("007", "007"),
        "binary": ("AP8=", b"\x00\xff"),
        "date": ("2002/4/1", date(2002, 4, 1)),
        "timestamp": ("9999-12-31 23:59:59.999999", datetime.max),
        "struct<unit price:array<decimal(1,1)>,名前:string>": ('{"unit price":[0.5]}', ([Decimal("0.5")], None)),
        "array<int>": ("[1,null]", [1, None]),
        "map<string,struct<a:date>>": ('{"k":{"a":"2024-03-05"}}', {"k": (date(2024, 3, 5),)}),
    }
    names = [f"c{index}" for index in range(len(cells))]
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, cells, strict=True))
    lake.create(f"parquet.compression={codec}", columns=columns, partitions=None)
    lines = [names, [text for text, _ in cells.values()], ["\\N"] * len(cells)]
    assert lake.drop("a.tsv", "\n".join(map("\t".join, lines))) == "loaded"
    assert lake.rows() == [tuple(value for _, value in cells.values()), (None,) * len(cells)]
    [key] = stack.keys(lake.s3, "lake", "t/")
    lake.s3.download_file("lake", key, path := str(lake.folder / "a.parquet"))
    assert duckdb.read_parquet(path).to_arrow_table().to_pylist()[1] == dict.fromkeys(names)
    by_duckdb = dict(zip(cells, duckdb.read_parquet(path).fetchall()[0], strict=True))
    assert by_duckdb == {kind: value for kind, (_, value) in cells.items()} | {
        "struct<unit price:array<decimal(1,1)>,名前:string>": {"unit price": [Decimal("0.5")], "名前": None},
        "map<string,struct<a:date>>": {"k": {"a": date(2024, 3, 5)}},
    }
    # Each filter is checked against the file's statistics before any row is read.
    for name, (kind, (text, value)) in zip(names, cells.items(), strict=True):
        if "<" not in kind and kind != "binary":
            literal = f"CAST('{text if kind in ('float', 'double') else value}' AS {kind.replace('float', 'real')})"
            literal = literal.replace("AS timestamp", "AS timestamp(6)")
            assert lake.query(f"SELECT count(*) FROM db.t WHERE {name} = {literal}") == [(1,)], kind


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        (
            "string",
            {text: text for text in ["a b", "a+b", "50%", "%41", "a/b=c", "it's", "東京", "#?*[^]{}", "a\\b", "NULL"]},
        ),
        ("int", {"-007": -7, "0": 0}),
        ("date", {"2024/3/5": date(2024, 3, 5), "0001-01-01": date.min}),
        (
            "timestamp",
            {
                "2024-03-05T10:20": datetime(2024, 3, 5, 10, 20),
                "2024-03-05 1:02:03.5": datetime(2024, 3, 5, 1, 2, 3, 500_000),
            },
        ),
        ("decimal(5,2)", {"1.5": Decimal("1.50"), "-.01": Decimal("-0.01")}),
        ("double", {"1e21": 1e21, "-0.5": -0.5}),
        ("boolean", {"yes": True, "0": False}),
    ],
)
def test_odd_partition_values_read_back_as_themselves(lake, kind, cells):
    lake.create(columns="id int", partitions=f"p {kind}")
    file = io.StringIO()
    csv.writer(file).writerows([("id", "p"), *enumerate([*cells, ""])])
    assert lake.drop("a.csv", file.getvalue()) == "loaded"
    assert lake.rows() == list(enumerate([*cells.values(), None]))
    assert lake.states(status=0) == ["loaded"]


def test_filters_find_their_rows_in_several_row_groups(lake):
    lake.create(columns="n int, x double, s string, d date, m decimal(20,2)", partitions=None)
    generator, count = random.Random(1), 1_200_000
    # Longer than a bound is kept, and different only after it.
    prefix = "語" * 30

    def row(n):
        text = f"{prefix}{n:07}" if n % 1000 == 0 else None
        return n, (n - 600_000) / 4, text, date(1969, 1, 1) + timedelta(n // 1000), Decimal(n - 1_100_000) / 100

    lines = (",".join("" if value is None else str(value) for value in row(n)) for n in range(count))
    assert lake.drop("a.csv", "n,x,s,d,m\n" + "\n".join(lines)) == "loaded"
    [key] = stack.keys(lake.s3, "lake", "t/")
    footer = pq.read_metadata(io.BytesIO(lake.s3.get_object(Bucket="lake", Key=key)["Body"].read()))
    assert footer.num_row_groups == 2
    boundary = footer.row_group(0).num_rows
    for n in (0, boundary - 1, boundary, count - 1, generator.randrange(count)):
        _, x, _, d, m = row(n)
        assert lake.query(f"SELECT * FROM db.t WHERE n = {n} AND x = {x}e0 AND d = DATE '{d}' AND m = {m}") == [row(n)]
    for n in (0, 1_199_000):
        assert lake.query(f"SELECT n FROM db.t WHERE s = '{prefix}{n:07}'") == [(n,)]
    assert lake.query("SELECT count(*) FROM db.t WHERE s IS NULL") == [(count - count // 1000,)]


def test_large_pages_of_text_are_read_whole(lake):
    lake.create(columns="id int, body string", partitions=None)
    generator = random.Random(1)
    words = ["".join(generator.choices("abcdefghあいうえお商品", k=generator.randint(1, 14))) for _ in range(500)]
    rows = [(n, " ".join(generator.choices(words, k=generator.randint(0, 9))) or None) for n in range(30_000)]
    assert lake.drop("a.csv", "id,body\n" + "".join(f"{n},{body or ''}\n" for n, body in rows)) == "loaded"
    assert lake.rows() == rows
    [key] = stack.keys(lake.s3, "lake", "t/")
    table = pq.read_table(io.BytesIO(lake.s3.get_object(Bucket="lake", Key=key)["Body"].read()))
    assert table["body"].to_pylist() == [body for _, body in rows]


def test_nan_and_the_two_zeros_hide_no_row(lake):
    lake.create(columns="x double, r float", partitions=None)
    for name, values in {"nan": ["NaN", "1"], "minus": ["-0.0"], "plus": ["0.0"], "far": ["Infinity"]}.items():
        lake.drop(name, "x,r\n" + "".join(f"{value},{value}\n" for value in values))
    for column in "xr":
        for condition, count in [("= 0", 2), (">= 1", 2), ("<> 1", 4), ("< 1", 2)]:
            assert lake.query(f"SELECT count(*) FROM db.t WHERE {column} {condition}") == [(count,)], condition


def test_polars_1_opens_floats_and_pyarrow_sees_their_bounds(lake):
    lake.write_ddl(columns="x double, r float", partitions=None)
    (lake.folder / "a.csv").write_text("x,r\n1.5,-2\n-3,0.25\n")
    lake.run("convert", "a.csv", "--ddl", "t.sql", "--out", "out")
    [path] = lake.folder.glob("out/*.parquet")
    script = "import polars, sys; print(polars.__version__[:2], polars.read_parquet(sys.argv[1]).rows())"
    environment = os.environ | {"PYTHONPATH": str(stack.ROOT / ".tools" / "old-polars")}
    said = subprocess.check_output([sys.executable, "-c", script, path], env=environment, text=True)
    assert said.strip() == "1. [(1.5, -2.0), (-3.0, 0.25)]"
    statistics = [pq.read_metadata(path).row_group(0).column(index).statistics for index in range(2)]
    assert [(found.min, found.max) for found in statistics] == [(-3, 1.5), (-2, 0.25)]


@pytest.mark.parametrize("name", ["unit-price", "@id", "a/b", "a(b)", "unit price", "a.b", "$a", "名前", "1st", "Ⅳ"])
def test_a_struct_field_is_refused_exactly_if_trino_cannot_read_it(lake, name):
    lake.create(partitions=None)
    lake.alter({"s": f"struct<{name}:int>"})
    try:
        is_readable = lake.query("SELECT s FROM db.t") == []
    except trino.exceptions.TrinoQueryError:
        is_readable = False
    lake.run("check", "--table", "db.t", status=0 if is_readable else 2)
