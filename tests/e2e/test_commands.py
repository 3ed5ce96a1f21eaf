"""The command line, as a user meets it."""

import hashlib
import json
import re
import signal

import duckdb
import stack


def test_convert_replaces_its_own_rows_and_a_rejected_file_leaves_none(lake):
    lake.write_ddl()

    def convert(name, text, *options, status=0):
        (lake.folder / name).write_text(text)
        return lake.run("convert", name, "--ddl", "t.sql", "--out", "out", *options, status=status)

    said = convert("a.csv", "id,p\na,1\nb,2.5\n", status=1)
    assert "line 3, column p" in said and '"2.5"' in said and "--set hivedrop.round=true" in said
    assert [path.suffix for path in lake.folder.glob("out/**/*.*")] == [".jsonl"]
    convert("a.csv", "id,p\na,1\nb,2.5\n", "--set", "hivedrop.round=true")
    convert("b.csv", "id,p\nz,1\n")
    convert("a.csv", "id,p\na,4\n")
    rows = duckdb.read_parquet(f"{lake.folder}/out/*/*", hive_partitioning=True)
    assert rows.order("id").fetchall() == [("a", 4), ("z", 1)]
    assert "hivedrop.delimiter" in convert("a.csv", "", "--set", "delimeter=;", status=2)
    assert lake.proxy.calls == []


def test_convert_knows_a_file_by_where_it_is_and_not_by_how_it_is_typed(lake):
    lake.write_ddl(partitions=None)
    root = lake.folder
    for month in ("jan", "feb"):
        (root / month).mkdir()
        (root / month / "x.csv").write_text(f"id\n{month}\n")

    def convert(folder, path):
        lake.folder = folder
        lake.run("convert", path, "--ddl", root / "t.sql", "--out", root / "out")
        return sorted(duckdb.read_parquet(f"{root}/out/*").fetchall())

    convert(root, "jan/x.csv")
    # As format 1 named it.
    [written] = root.glob("out/*")
    written.rename(root / "out" / f"x-{hashlib.sha256(b's3://lake/in/jan/x.csv').hexdigest()[:32]}.parquet")
    for folder, path in [(root, "jan/x.csv"), (root, root / "jan/x.csv"), (root / "jan", "x.csv")]:
        assert convert(folder, path) == [("jan",)]
    assert convert(root / "feb", "x.csv") == [("feb",), ("jan",)]
    assert "local folder" in lake.run("convert", "x.csv", "--ddl", root / "t.sql", "--out", "s3://lake/t", status=2)


def test_convert_adds_columns_to_its_files_if_the_table_would(lake):
    lake.write_ddl()
    (lake.folder / "a.csv").write_text("id,Unit Price,p\na,007,1\n")
    lake.run("convert", "a.csv", "--ddl", "t.sql", "--out", "out", "--set", "extra_columns=add")
    assert duckdb.read_parquet(f"{lake.folder}/out/*/*", hive_partitioning=True).select(
        "id, unit_price, p"
    ).fetchall() == [("a", "007", 1)]


def test_check_previews_an_object_and_writes_nothing(lake):
    lake.create()
    lake.upload("a.csv", 'id,p,memo\n上野店,1,\n"a\x1b[2J",2,\nc,x,\nd,y,\n')
    said = lake.run("check", "s3://lake/in/a.csv", "--table", "db.t", status=1)
    for part in [
        "4 rows read, 2 bad",
        "memo",
        '"上野店"',
        r"a\u{1b}[2J",
        "p=2/",
        "2 bad rows in column p, first on line 4",
    ]:
        assert part in said
    assert stack.keys(lake.s3, "lake", "") == ["in/a.csv"]


def test_what_infer_prints_converts_the_file(lake):
    (lake.folder / "売上.csv").write_bytes("日付,it's \\ `x`,date\n2024/3/5,007,1.50\n".encode("cp932"))
    (lake.folder / "new.sql").write_text(lake.run("infer", "売上.csv", "--set", "encoding=cp932"))
    lake.run("convert", "売上.csv", "--ddl", "new.sql", "--out", "out")
    [row] = duckdb.read_parquet(f"{lake.folder}/out/*").fetchall()
    assert [str(value) for value in row] == ["2024-03-05", "007", "1.50"]


def test_create_like_a_text_table(lake):
    (lake.folder / "raw.sql").write_text(
        "CREATE EXTERNAL TABLE db.raw (id string, n int) PARTITIONED BY (p int) "
        "ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t' LOCATION 's3://lake/in'"
    )
    lake.run("create", "--ddl", "raw.sql")
    assert "exists already" in lake.run("create", "--ddl", "raw.sql", status=2)
    like = ["--like", "db.raw", "--location"]
    lake.run("create", "db.t", *like, "s3://lake/t")
    assert "nest" in lake.run("create", "db.inner", *like, "s3://lake/t/inner", status=2)
    lake.function().invoke(lake.upload("7/a.tsv", "a\t\\N\n"))
    assert lake.rows() == [("a", None, 7)]


def test_status_load_and_unload(lake):
    lake.create()
    assert "nothing matches" in lake.run("status", "db.t", status=1)
    lake.upload("a.csv", "id,p\na,1\n")
    lake.upload("sub/b.csv", "id,p\nb,x\n")
    assert "would load 2 of 2" in lake.run("load", "db.t", "--dry-run")
    assert stack.keys(lake.s3, "lake", "_") == []
    assert [report["outcome"] for report in lake.reports("load", "db.t", "s3://lake/in/sub", status=1)] == ["rejected"]
    lake.run("load", "db.t", status=1)
    said = lake.run("status", "db.t", "--since", "24h", status=1)
    assert re.search(r"a\.csv +loaded", said) and re.search(r"sub/b\.csv +rejected", said) and "line 2" in said
    [entry] = lake.reports("status", "db.t", "s3://lake/in/a.csv")
    assert (entry["rows"], entry["outputs"]) == (1, [f"s3://lake/{key}" for key in stack.keys(lake.s3, "lake", "t/")])
    assert "would unload 2 of 2" in lake.run("unload", "db.t", "s3://lake/in/", "--dry-run")
    lake.run("unload", "db.t", "s3://lake/in/a.csv")
    assert lake.rows() == []
    assert "does not exist" in lake.run("load", "db.typo", status=2)


def test_a_thousand_files_backfill_through_an_interruption_and_only_once(lake):
    lake.create(columns="id int, amount decimal(9,2)")
    for number in range(1000):
        lake.upload(f"{number}.csv", f"id,amount,p\n{number},0.01,{number % 10}\n{number},1,{number % 10}\n")
    first = lake.start("load", "db.t", "--json")
    assert json.loads(first.stdout.readline())["outcome"] == "loaded"
    first.send_signal(signal.SIGINT)
    assert "interrupted" in first.communicate(timeout=120)[1]
    assert {entry["state"] for entry in lake.reports("status", "db.t", status=1)} == {"loaded", "never loaded"}

    lake.proxy.calls.clear()
    loaded = sum(report["outcome"] == "loaded" for report in lake.reports("load", "db.t"))
    assert len(lake.proxy.calls) <= 12 * loaded
    assert lake.query("SELECT count(*), sum(id), sum(amount) FROM db.t") == [(2000, 999_000, 1010)]
    lake.proxy.calls.clear()
    assert "1000 unchanged" in lake.run("load", "db.t")
    assert all(call.startswith(("GET ", "HEAD ", "AWSGlue.Get")) for call in lake.proxy.calls)
