"""Iceberg tables, shared with Trino and PyIceberg."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
import stack
from conftest import outcome

SETTINGS = ["source=s3://lake/in/", "column.file.from=$path"]


def table(lake):
    return stack.iceberg_catalog(lake.moto).load_table("db.t")


def rows(lake, columns="id, p"):
    """What both readers agree on."""
    by_trino = lake.query(f"SELECT {columns} FROM iceberg.db.t ORDER BY 1")
    names = columns.split(", ")
    by_pyiceberg = [tuple(row[name] for name in names) for row in table(lake).scan().to_arrow().to_pylist()]
    assert sorted(by_pyiceberg, key=lambda row: row[0]) == by_trino
    return by_trino


def made_by_trino(lake, columns="id varchar, p int", partitioning="'p'"):
    lake.glue.create_database(DatabaseInput={"Name": "db"})
    lake.query(
        f"CREATE TABLE iceberg.db.t ({columns}, file varchar) WITH (location = 's3://lake/t', partitioning = "
        f"ARRAY[{partitioning}])"
    )
    lake.run("set", "db.t", *SETTINGS)


def optimize(lake):
    lake.query("ALTER TABLE iceberg.db.t EXECUTE optimize")


def test_corrections_after_optimize_update_delete_expiry_and_a_lost_ledger(lake):
    made_by_trino(lake)
    for name in "abc":
        assert lake.drop(f"{name}.csv", f"id,p\n{name}1,1\n{name}2,2\n") == "loaded"
    optimize(lake)
    assert lake.states(status=0) == ["loaded"] * 3
    lake.drop("a.csv", "id,p\na3,1\n")
    assert rows(lake) == [("a3", 1), ("b1", 1), ("b2", 2), ("c1", 1), ("c2", 2)]

    lake.query("UPDATE iceberg.db.t SET id = upper(id) WHERE id IN ('a3', 'b1')")
    lake.drop("a.csv", "id,p\na4,3\n")
    lake.query("DELETE FROM iceberg.db.t WHERE id = 'c1'")
    assert lake.states() == ["loaded", "loaded", "missing outputs"]
    lake.query("ALTER TABLE iceberg.db.t EXECUTE expire_snapshots(retention_threshold => '0s')")
    lake.drop("c.csv", "id,p\nc3,2\n")
    assert rows(lake) == [("B1", 1), ("a4", 3), ("b2", 2), ("c3", 2)]

    optimize(lake)
    for key in stack.keys(lake.s3, "lake", "_hivedrop/"):
        lake.s3.delete_object(Bucket="lake", Key=key)
    lake.drop("c.csv", "id,p\nc4,2\n")
    lake.run("load", "db.t")
    lake.run("unload", "db.t", "s3://lake/in/a.csv")
    assert (rows(lake), lake.states(status=0)) == ([("b1", 1), ("b2", 2), ("c4", 2)], ["loaded", "loaded", "unloaded"])
    operations = lake.query('SELECT operation FROM iceberg.db."t$snapshots" ORDER BY committed_at DESC LIMIT 2')
    assert {"append"}.isdisjoint(operation for (operation,) in operations)


def test_a_commit_whose_answer_is_lost_lands_once(lake):
    lake.create_iceberg()
    left = lake.proxy.fail_first(1, lambda call: call == "AWSGlue.UpdateTable", "cut")
    assert lake.drop("a.csv", "id,p\na,1\n") == "loaded"
    assert (left, rows(lake), len(table(lake).snapshots())) == ([], [("a", 1)], 1)


def test_an_optimize_that_races_a_correction_fails_cleanly(lake):
    made_by_trino(lake)
    for name in "ab":
        lake.drop(f"{name}.csv", f"id,p\n{name},1\n")
    with ThreadPoolExecutor(1) as pool:
        for number in range(4):
            lake.drop("b.csv", f"id,p\nb{number},1\n")
            compaction = pool.submit(optimize, lake)
            while not compaction.done():
                assert lake.drop("a.csv", f"id,p\na{(number := number + 100)},1\n") == "loaded"
                latest = f"a{number}"
            assert compaction.exception() is None or re.search(
                "Missing required files|commit", str(compaction.exception())
            )
            assert rows(lake) == [(latest, 1), (f"b{number % 100}", 1)]


def test_queries_throughout_100_corrections_see_one_version_each(lake):
    lake.create_iceberg(columns="id int, p int")

    def version(number):
        return "id,p\n" + "".join(f"{number},{(number + row) % 7}\n" for row in range(4))

    lake.drop("a.csv", version(0))
    done, answers = threading.Event(), []

    def keep_querying():
        while not done.is_set():
            answers.append(lake.query("SELECT id, count(*) FROM db.t GROUP BY id"))

    with ThreadPoolExecutor(1) as pool:
        queries = pool.submit(keep_querying)
        outcomes = [lake.drop("a.csv", version(number)) for number in range(1, 101)]
        done.set()
        queries.result()
    assert outcomes == ["loaded"] * 100 and len({answer[0] for answer in answers}) > 5
    assert all(len(answer) == 1 and answer[0][1] == 4 for answer in answers)


def test_writers_in_many_functions_all_succeed(lake):
    lake.create_iceberg()
    functions = [lake.function() for _ in range(4)]

    def load_six(index):
        return [
            outcome(functions[index].invoke(lake.upload(f"{index}-{n}.csv", f"id,p\n{index}-{n},{n}\n")))
            for n in range(6)
        ]

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(load_six, range(4)), []) == ["loaded"] * 24
    assert len(set(rows(lake))) == len(rows(lake)) == 24


TRANSFORMS = [
    "year(at)",
    "month(day)",
    "day(at)",
    "hour(at)",
    "bucket(16, name)",
    "bucket(5, price)",
    "bucket(7, id), truncate(2, name)",
    "truncate(10, id), truncate(100, price)",
    "day, name, price",
]


@pytest.mark.parametrize("partitions", TRANSFORMS)
def test_both_readers_find_each_row_by_its_partition_and_bounds(lake, partitions):
    lake.create_iceberg(
        columns="id bigint, name string, price decimal(9,2), day date, at timestamp", partitions=partitions
    )
    expected = [
        (-11, "東京/1 " + "長" * 80, Decimal("-0.05"), date(1969, 12, 31), datetime(1969, 12, 31, 23, 59, 59, 999999)),
        (7, "null", Decimal("1234.50"), date(2024, 3, 5), datetime(2024, 3, 5, 10)),
        (8, None, None, None, None),
    ]
    for row in expected:
        assert (
            lake.drop(
                f"{row[0]}.csv", "id,name,price,day,at\n" + ",".join("" if cell is None else str(cell) for cell in row)
            )
            == "loaded"
        )
    assert rows(lake, "id, name, price, day, at") == expected
    for number, name, price, day, at in expected[:2]:
        condition = (
            f"id = {number} AND name = '{name}' AND price = {price} AND day = DATE '{day}' AND at = TIMESTAMP '{at}'"
        )
        assert lake.query(f"SELECT id FROM iceberg.db.t WHERE {condition}") == [(number,)]
        for wanted in (
            f"id = {number}",
            f"name = '{name}'",
            f"price = {price}",
            f"day = '{day}'",
            f"at = '{at.isoformat()}'",
        ):
            assert len(list(table(lake).scan(row_filter=wanted).plan_files())) == 1, wanted
    # Trino would fail if it opened this.
    [other] = [task.file.file_path for task in table(lake).scan(row_filter="id = -11").plan_files()]
    lake.s3.delete_object(Bucket="lake", Key=other.removeprefix("s3://lake/"))
    assert lake.query("SELECT id FROM iceberg.db.t WHERE at >= TIMESTAMP '2024-01-01 00:00:00'") == [(7,)]


def test_nested_required_and_zoned_columns_in_a_japanese_partition(lake):
    nested = "tags array(varchar), attrs map(varchar, int), point row(x double, y array(int))"
    made_by_trino(lake, f'id int NOT NULL, at timestamp(6) with time zone, {nested}, "店舗" varchar', """'"店舗"'""")
    lake.run("set", "db.t", "timezone=Asia/Tokyo", "max_bad_rows=1")
    point = {"x": 1.5, "y": [3]}
    row = json.dumps(
        {"id": 1, "at": "2024-03-05 09:00:00", "tags": ["a", None], "attrs": {"k": 2}, "point": point, "店舗": "上野"}
    )
    assert lake.drop("a.jsonl", row + '\n{"店舗": "no id"}\n') == "loaded"
    lake.drop("b.jsonl", row.replace('"id": 1', '"id": 2'))
    optimize(lake)
    lake.drop("b.jsonl", row.replace('"id": 1', '"id": 3'))
    found = lake.query(
        """SELECT id, at, tags, attrs, point.x, point.y FROM iceberg.db.t WHERE "店舗" = '上野' ORDER BY id"""
    )
    assert found == [(number, datetime(2024, 3, 5, tzinfo=UTC), ["a", None], {"k": 2}, 1.5, [3]) for number in (1, 3)]


def test_a_schema_and_spec_that_another_engine_changes(lake):
    made_by_trino(lake, "id varchar, n int, gone varchar, p int")
    lake.drop("a.csv", "id,n,gone,p\na,1,x,1\n")
    for change in [
        "RENAME COLUMN id TO code",
        "ALTER COLUMN n SET DATA TYPE bigint",
        "DROP COLUMN gone",
        "ADD COLUMN gone varchar",
        "SET PROPERTIES partitioning = ARRAY['bucket(code, 4)']",
    ]:
        lake.query(f"ALTER TABLE iceberg.db.t {change}")
    lake.run("set", "db.t", "column.code.from=id")
    lake.drop("b.csv", "id,n,gone,p\nb,5000000000,y,2\n")
    assert (rows(lake, "code, n, gone"), lake.states()) == (
        [("a", 1, None), ("b", 5_000_000_000, "y")],
        ["loaded", "stale"],
    )
    lake.run("load", "db.t")
    assert rows(lake, "code, n, gone") == [("a", 1, "x"), ("b", 5_000_000_000, "y")]


def test_a_table_made_by_pyiceberg_takes_a_query_and_is_refused_as_a_lookup(lake):
    catalog = stack.iceberg_catalog(lake.moto)
    catalog.create_namespace("db")
    schema = pa.schema({"id": pa.string(), "p": pa.int32(), "file": pa.string()})
    made = catalog.create_table(
        "db.t", schema, location="s3://lake/t", properties={"write.data.path": "s3://lake/elsewhere"}
    )
    made.append(pa.Table.from_pylist([{"id": "theirs", "p": 0}], schema))
    assert "ADD COLUMNS (source_file string), and give" in lake.run("set", "db.t", SETTINGS[0], status=2)
    lake.run("set", "db.t", *SETTINGS, "sql=SELECT upper(id) AS id, CAST(p AS int) + 1 AS p FROM source")
    lake.upload("a.csv", "id,p\na,1\n")
    lake.run("load", "db.t", "--force")
    assert (rows(lake), lake.states()) == ([("A", 2), ("theirs", 0)], ["loaded", "unowned"])
    assert len(stack.keys(lake.s3, "lake", "elsewhere/")) == 2
    lake.run("accept", "db.t")
    assert lake.states(status=0) == ["accepted", "loaded"]

    (lake.folder / "u.sql").write_text(
        "CREATE EXTERNAL TABLE db.u (id string) STORED AS PARQUET LOCATION 's3://lake/u/'"
    )
    reader = ["--set=source=s3://lake/in-u/", "--set=sql=SELECT t.id FROM source JOIN t ON t.id = source.id"]
    assert "Iceberg table, which can be loaded but not read" in lake.run("create", "--ddl=u.sql", *reader, status=2)


def expire(lake, name):
    lake.s3.delete_object(Bucket="lake", Key=f"in/{name}")


def test_rows_that_an_update_moved_give_way_only_to_a_newer_source(lake):
    made_by_trino(lake)
    lake.run("set", "db.t", "write=replace_partitions")
    lake.drop("2.csv", "id,p\na,1\nb,2\n")
    expire(lake, "2.csv")
    lake.query("UPDATE iceberg.db.t SET p = 3 WHERE id = 'a'")
    lake.run("load", "db.t")
    lake.drop("1.csv", "id,p\nolder,3\n")
    assert (rows(lake), lake.states()) == ([("a", 3), ("b", 2), ("older", 3)], ["loaded", "missing outputs"])
    lake.drop("3.csv", "id,p\nnewer,3\n")
    assert rows(lake) == [("b", 2), ("newer", 3)]


def test_new_partitioning_keeps_the_rows_of_an_expired_source(lake):
    made_by_trino(lake, "id varchar, day date", "'month(day)'")
    lake.run("set", "db.t", "write=replace_partitions")
    lake.drop("1.csv", "id,day\na,2025-01-01\nb,2025-01-02\n")
    expire(lake, "1.csv")
    lake.query("ALTER TABLE iceberg.db.t SET PROPERTIES partitioning = ARRAY['day(day)']")
    lake.upload("2.csv", "id,day\nc,2025-01-02\n")
    assert "OPTIMIZE" in lake.run("load", "db.t", "--force", status=2)
    optimize(lake)
    lake.run("load", "db.t", "--force")
    assert (rows(lake, "id"), lake.states(status=0)) == ([("a",), ("c",)], ["loaded"] * 2)


def test_renaming_the_key_keeps_the_changes_of_an_expired_source(lake):
    made_by_trino(lake)
    lake.run("set", "db.t", "write=upsert", "key=id", "delete_when=Op=D")
    lake.drop("1.csv", "Op,id,p\nI,a,1\nI,b,1\n")
    lake.drop("2.csv", "Op,id,p\nU,a,2\nD,b,1\n")
    expire(lake, "2.csv")
    lake.query("ALTER TABLE iceberg.db.t RENAME COLUMN id TO code")
    lake.run("set", "db.t", "key=code", "column.code.from=id")
    lake.run("load", "db.t")
    assert (rows(lake, "code, p"), lake.states(status=0)) == ([("a", 2)], ["loaded", "superseded"])


def test_a_renamed_column_is_not_emptied_by_load(lake):
    made_by_trino(lake, "id varchar, p int, note varchar")
    lake.run("set", "db.t", "missing_columns=null")
    lake.drop("a.csv", "id,p,note,extra\na,1,kept,x\n")
    lake.query("ALTER TABLE iceberg.db.t ADD COLUMN extra varchar")
    lake.query("ALTER TABLE iceberg.db.t RENAME COLUMN note TO memo")
    assert "into NULL" in lake.run("load", "db.t", status=2)
    lake.run("set", "db.t", "column.memo.from=memo|note")
    lake.run("load", "db.t")
    assert rows(lake, "memo") == [("kept",)]


def test_accepting_a_deleted_row_does_not_accept_the_next(lake):
    made_by_trino(lake)
    lake.drop("a.csv", "id,p\na,1\nb,1\nc,1\n")
    lake.query("DELETE FROM iceberg.db.t WHERE id = 'a'")
    lake.run("accept", "db.t")
    assert lake.states(status=0) == ["accepted"]
    lake.query("DELETE FROM iceberg.db.t WHERE id = 'b'")
    assert lake.states() == ["missing outputs"]
