"""Corners of Iceberg's specification, and feed tables, with PyIceberg and Trino as the other engines."""

import io
from datetime import date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import stack
from pyiceberg.manifest import DATA_FILE_TYPE, DataFile, DataFileContent, FileFormat, ManifestContent, ManifestWriterV2
from pyiceberg.typedef import Record
from pyiceberg.types import IntegerType, ListType
from test_iceberg import SETTINGS, made_by_trino, rows, table

TABLE = """CREATE TABLE IF NOT EXISTS db.t (id int, file string) LOCATION 's3://lake/t/'
    TBLPROPERTIES ('table_type'='ICEBERG');"""
FEED = """CREATE EXTERNAL TABLE IF NOT EXISTS db.t_feed (unused string) LOCATION 's3://lake/empty/' TBLPROPERTIES (
    'hivedrop.target'='db.t', 'hivedrop.source'='s3://lake/in/', 'hivedrop.column.file.from'='$path');"""


def put_parquet(lake, key, data):
    pq.write_table(data, buffer := io.BytesIO())
    lake.s3.put_object(Bucket="lake", Key=key, Body=buffer.getvalue())
    return len(buffer.getvalue())


def made_by_pyiceberg(lake, schema, **properties):
    catalog = stack.iceberg_catalog(lake.moto)
    catalog.create_namespace("db")
    return catalog.create_table("db.t", pa.schema(schema), location="s3://lake/t", properties=properties)


def test_sixteen_creates_at_once_all_keep_their_settings(lake):
    for number in range(16):
        (lake.folder / f"{number}.sql").write_text(
            f"CREATE TABLE db.t{number} (id int, file string) LOCATION 's3://lake/t{number}/' TBLPROPERTIES "
            f"('table_type'='ICEBERG', 'hivedrop.source'='s3://lake/in{number}/', 'hivedrop.column.file.from'='$path')"
        )
    creates = [lake.start("create", f"--ddl={number}.sql") for number in range(16)]
    assert [(process.communicate()[1], process.returncode) for process in creates] == [("", 0)] * 16
    assert [summary["error"] for summary in lake.reports("status", "db")] == [None] * 16
    assert lake.query("SELECT count(*) FROM db.t0_feed") == [(0,)]


def test_settings_outlast_other_engines_and_their_loss_is_reported(lake):
    lake.create_iceberg()
    lake.drop("a.csv", "id,p\na,1\n")
    lake.query("INSERT INTO iceberg.db.t VALUES ('theirs', 2, NULL)")
    lake.glue.update_database(Name="db", DatabaseInput={"Name": "db"})
    assert lake.drop("b.csv", "id,p\nb,1\n") == "loaded"
    lake.run("accept", "db.t_feed")
    lake.glue.delete_table(DatabaseName="db", Name="t_feed")
    assert all("has lost its settings" in lake.run("status", name, status=1) for name in ("db", "db.t"))
    lake.run("create", "--ddl=t.sql", "--replace")
    assert lake.states(status=0) == ["accepted", "loaded", "loaded"]
    refusal = lake.run("create", "--ddl=t.sql", "--replace", "--set=write.data.path=s3://lake/x", status=2)
    assert "change that with ALTER TABLE" in refusal


def create(lake, ddl, *options, status=0):
    (lake.folder / "given.sql").write_text(ddl)
    return lake.run("create", "--ddl=given.sql", *options, status=status)


def feed_settings(lake):
    return lake.glue.get_table(DatabaseName="db", Name="t_feed")["Table"]["Parameters"]


def test_create_changes_no_setting_unless_told_to(lake):
    create(lake, TABLE)
    assert "exists already" in create(lake, TABLE + FEED)
    lake.run("set", "db.t", "write=upsert", "key=id")
    create(lake, TABLE, "--replace")
    lake.glue.delete_table(DatabaseName="db", Name="t")
    assert "add --replace" in create(lake, TABLE + FEED, status=2)
    assert feed_settings(lake)["hivedrop.write"] == "upsert"


def test_settings_on_the_database_move_whole_or_stay(lake):
    create(lake, TABLE)
    settings = dict(f"hivedrop.t.{setting}".split("=") for setting in [*SETTINGS, "write=upsert", "key=id"])
    lake.glue.update_database(Name="db", DatabaseInput={"Name": "db", "Parameters": settings})
    assert "add --replace" in create(lake, FEED, status=2)
    assert "moved the settings" in lake.run("set", "db.t", SETTINGS[0])
    assert feed_settings(lake)["hivedrop.write"] == "upsert"
    assert not lake.glue.get_database(Name="db")["Database"].get("Parameters")


def test_a_property_that_only_athena_keeps_stops_only_create(lake):
    ddl = TABLE.replace("'ICEBERG'", "'ICEBERG', 'optimize_rewrite_delete_file_threshold'='2'") + FEED
    assert "only Athena can store" in create(lake, ddl, status=2)
    (lake.folder / "a.csv").write_text("id\n1\n")
    lake.run("check", "--ddl=given.sql", "a.csv")


def test_a_data_path_inside_another_table_is_refused(lake):
    lake.create()
    ddl = TABLE.replace("db.t", "db.u").replace("lake/t/", "lake/u/")
    assert "nests with the location" in create(lake, ddl, "--set=write.data.path=s3://lake/t/x", status=2)


def test_another_writers_deleted_file_is_not_called_healthy(lake):
    lake.create_iceberg()
    lake.query("INSERT INTO iceberg.db.t VALUES ('theirs', 2, NULL)")
    [task] = table(lake).scan().plan_files()
    lake.s3.delete_object(Bucket="lake", Key=task.file.file_path.removeprefix("s3://lake/"))
    assert "which is missing; restore" in lake.run("status", "db.t", status=3)


def test_a_table_with_no_codec_keeps_its_properties(lake):
    lake.create_iceberg("parquet.compression=none", "write.data.path=s3://lake/elsewhere")
    for name in "ab":
        lake.drop(f"{name}.csv", f"id,p\n{name},1\n")
    assert (rows(lake), len(stack.keys(lake.s3, "lake", "elsewhere/"))) == ([("a", 1), ("b", 1)], 2)
    assert table(lake).properties["write.parquet.compression-codec"] == "uncompressed"


def test_an_upsert_finds_its_key_in_imported_files_by_their_old_name_and_unit(lake):
    made = made_by_pyiceberg(lake, {"old": pa.string(), "at": pa.timestamp("us"), "p": pa.int32(), "file": pa.string()})
    noon = datetime(2024, 3, 5, 12)
    imported = {"old": ["a", "b"], "at": pa.array([noon] * 2, pa.timestamp("ms")), "p": pa.array([1, 1], pa.int32())}
    put_parquet(lake, "t/imported.parquet", pa.table(imported))
    made.add_files(["s3://lake/t/imported.parquet"])
    with made.update_schema() as update:
        update.rename_column("old", "id")
    lake.run("set", "db.t", *SETTINGS, "write=upsert", "key=id,at")
    assert lake.drop("1.csv", f"id,at,p\na,{noon},2\n") == "loaded"
    assert rows(lake) == [("a", 2), ("b", 1)]


def test_an_upsert_takes_a_key_that_an_imported_file_lacks_from_its_partition(lake):
    made = made_by_pyiceberg(lake, {"id": pa.string(), "p": pa.int32(), "note": pa.string(), "file": pa.string()})
    with made.update_spec() as update:
        update.add_identity("p")
    put_parquet(lake, "t/x.parquet", pa.table({"id": ["a", "b"], "p": pa.array([1, 1], pa.int32()), "note": ["x"] * 2}))
    made.add_files(["s3://lake/t/x.parquet"])
    # A Hive table's file lacks its partition's column. Renaming that keeps the size that the manifest has.
    body = lake.s3.get_object(Bucket="lake", Key="t/x.parquet")["Body"].read().replace(b"\x01p", b"\x01q")
    lake.s3.put_object(Bucket="lake", Key="t/x.parquet", Body=body)
    assert pq.read_metadata(io.BytesIO(body)).schema.names == ["id", "q", "note"]
    lake.run("set", "db.t", *SETTINGS, "write=upsert", "key=id,p")
    assert lake.drop("1.csv", "id,p,note\na,1,new\n") == "loaded"
    assert lake.query("SELECT id, p, note FROM iceberg.db.t ORDER BY 1") == [("a", 1, "new"), ("b", 1, "x")]


def test_an_orc_table_is_refused_at_once(lake):
    lake.glue.create_database(DatabaseInput={"Name": "db"})
    lake.query("CREATE TABLE iceberg.db.t (id int, file varchar) WITH (location = 's3://lake/t', format = 'ORC')")
    assert "only in Parquet" in lake.run("set", "db.t", *SETTINGS, status=2)


def test_a_name_that_was_dropped_is_added_to_glue_once(lake):
    made = made_by_pyiceberg(lake, {"id": pa.string(), "p": pa.int32(), "memo": pa.string(), "file": pa.string()})
    with made.update_schema() as update:
        update.add_column("other", made.schema().find_type("id"))
    with made.update_schema() as update:
        update.delete_column("memo").delete_column("other")
    lake.run("set", "db.t", *SETTINGS, "extra_columns=add")
    assert lake.drop("a.csv", "id,p,memo\na,1,back\n") == "loaded"
    columns = lake.glue.get_table(DatabaseName="db", Name="t")["Table"]["StorageDescriptor"]["Columns"]
    dropped = [
        (column["Name"], column.get("Parameters", {}).get("iceberg.field.current") == "false") for column in columns
    ]
    assert dropped == [("id", False), ("p", False), ("file", False), ("memo", False), ("other", True)]
    assert rows(lake, "id, memo") == [("a", "back")]


def test_manifests_tell_no_more_than_the_metrics_modes_allow(lake):
    modes = {"default": "none", "column.n": "counts", "column.name": "truncate(2)", "column.id": "full"}
    settings = [f"write.metadata.metrics.{name}={mode}" for name, mode in modes.items()]
    lake.create_iceberg(*settings, columns="id string, card string, n int, name string", partitions="")
    for card in ("4111", "4222"):
        assert lake.drop("a.csv", f"id,card,n,name\na,{card},7,佐藤太郎\n") == "loaded"
    [file] = [task.file for task in table(lake).scan().plan_files()]
    assert (dict(file.lower_bounds), sorted(file.value_counts)) == ({1: b"a", 4: "佐藤".encode()}, [1, 3, 4])
    assert lake.query("SELECT card FROM iceberg.db.t WHERE name = '佐藤太郎'") == [("4222",)]
    assert lake.states(status=0) == ["loaded"]


def test_the_last_second_of_a_day_before_1970_is_in_that_day(lake):
    lake.create_iceberg(columns="id int, at timestamp", partitions="day(at)")
    lake.drop("a.csv", "id,at\n1,1965-03-05 23:59:59.5\n")
    assert lake.query('SELECT partition.at_day FROM iceberg.db."t$partitions"') == [(date(1965, 3, 5),)]
    assert lake.query("SELECT id FROM iceberg.db.t WHERE at < TIMESTAMP '1965-03-06 00:00:00'") == [(1,)]


def test_two_partition_fields_of_one_decimal_type_are_refused(lake):
    made_by_trino(lake, "a decimal(9,2), b decimal(9,2)", "'a'")
    lake.query("ALTER TABLE iceberg.db.t SET PROPERTIES partitioning = ARRAY['a', 'b']")
    assert lake.drop("a.csv", "a,b\n1,2\n") == "Failed"
    assert "same decimal type" in lake.run("status", "db.t", status=2)
    assert lake.query("SELECT count(*) FROM iceberg.db.t") == [(0,)]


def delete_by_equality(lake, monkeypatch, value):
    """PyIceberg writes no deletes, but its manifests can be told that they hold them."""
    schema = pa.schema([pa.field("id", pa.string(), metadata={"PARQUET:field_id": "1"})])
    key = f"t/data/equality-{value}.parquet"
    file = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES,
        file_path=f"s3://lake/{key}",
        file_format=FileFormat.PARQUET,
        partition=Record(1),
        record_count=1,
        file_size_in_bytes=put_parquet(lake, key, pa.table({"id": [value]}, schema)),
        equality_ids=[1],
    )
    file.spec_id, meta = 0, ManifestWriterV2._meta
    with monkeypatch.context() as patch:
        patch.setattr(ManifestWriterV2, "content", lambda _: ManifestContent.DELETES)
        patch.setattr(ManifestWriterV2, "_meta", property(lambda self: meta.fget(self) | {"content": "deletes"}))
        # It would write the ids as longs, which Trino refuses.
        ids = DATA_FILE_TYPE[2].field_by_name("equality_ids")
        patch.setitem(vars(ids), "field_type", ListType(136, IntegerType(), element_required=True))
        with table(lake).transaction() as transaction, transaction.update_snapshot().fast_append() as append:
            append.append_data_file(file)


def test_status_counts_equality_deletes_as_trino_does(lake, monkeypatch):
    lake.create_iceberg()
    lake.drop("a.csv", "id,p\na,1\nb,1\n")
    lake.drop("other-partition.csv", "id,p\na,2\n")
    delete_by_equality(lake, monkeypatch, "a")
    lake.drop("later.csv", "id,p\na,1\n")
    assert lake.query("SELECT id, p FROM iceberg.db.t ORDER BY 1, 2") == [("a", 1), ("a", 2), ("b", 1)]
    [troubled] = lake.reports("status", "db.t", "--problems", status=1)
    assert (troubled["source"], troubled["state"]) == ("s3://lake/in/a.csv", "missing outputs")
    assert "the table has 1 rows from it, and should have 2" in troubled["note"]
