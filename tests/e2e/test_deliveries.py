"""A delivery is whole, in order and meant, or it is held. Through the function and the command, as Trino reads it."""

import io
import zipfile

import pytest
import stack
from conftest import outcome

UPSERT = ["write=upsert", "key=id"]
DMS = [*UPSERT, "delete_when=Op=D", "header=false"]


def many(ids, p=1):
    return "id,p\n" + "".join(f"{number},{p}\n" for number in ids)


def rows(lake):
    return lake.query("SELECT id, p FROM db.t ORDER BY 1, 2")


def count(lake):
    return lake.query("SELECT count(*) FROM db.t")[0][0]


def assert_clean(lake):
    lake.run("status", "db.t")


def test_a_name_that_starts_with_its_day_is_held_and_then_approved_or_settled(lake):
    lake.create("write=replace_table")
    lake.drop("31-01-2024.csv", "id,p\njan,1\n", day=30)
    assert lake.drop("01-02-2024.csv", "id,p\nfeb,1\n", day=31) == "held"
    assert (rows(lake), lake.states()) == ([("jan", 1)], ["held", "loaded"])
    assert "hivedrop approve db.t s3://lake/in/01-02-2024.csv" in lake.run("load", "db.t", status=1)
    lake.run("approve", "db.t", "s3://lake/in/01-02-2024.csv")
    assert rows(lake) == [("feb", 1)]
    lake.run("set", "db.t", "newest_by=%d-%m-%Y")
    lake.run("load", "db.t", "--force")
    assert lake.drop("15-01-2024.csv", "id,p\nlate,1\n", day=40) == "superseded"
    assert_clean(lake)


def test_a_stray_file_does_not_freeze_a_master_and_a_backfill_tells_a_cause_once(lake):
    lake.create("write=replace_table")
    lake.drop("m_old.csv", "id,p\nstray,1\n", day=1)
    for day in (2, 3, 4):
        lake.upload(f"m_2024010{day}.csv", f"id,p\nday{day},1\n", day=day)
    said = lake.run("load", "db.t", status=1)
    assert (said.count("held: "), "3 held" in said) == (1, True)
    lake.delete("m_old.csv")
    lake.run("set", "db.t", "ignore_keys=_old")
    lake.run("load", "db.t")
    assert rows(lake) == [("day4", 1)]
    assert_clean(lake)


def test_a_change_file_that_is_moved_keeps_its_place(lake):
    lake.create_iceberg(*UPSERT)
    lake.drop("1.csv", "id,p\na,1\n", day=1)
    lake.drop("2.csv", "id,p\na,2\n", day=2)
    lake.delete("1.csv")
    lake.drop("done/1.csv", "id,p\na,1\n", day=3)
    assert (rows(lake), lake.states(status=0)) == ([("a", 2)], ["loaded", "moved", "superseded"])


def test_the_greatest_order_wins_and_a_zip_applies_in_name_order(lake):
    lake.create_iceberg(*UPSERT, "order_by=seq", "delete_when=gone=*", columns="id string, p int, seq bigint")
    lake.drop("b.csv", "id,p,seq,gone\na,1,9,\na,2,8,\nb,,9,today\n")
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("10.csv", "id,p,seq,gone\nc,10,1,\n")
        members.writestr("9.csv", "id,p,seq,gone\na,3,7,\nb,3,7,\nc,9,1,\n")
    lake.drop("c.zip", archive.getvalue())
    assert rows(lake) == [("a", 1), ("c", 10)]
    assert_clean(lake)


def test_a_dms_feed_through_date_folders_deletions_and_a_reload(lake):
    lake.create_iceberg(*DMS, "required=p")
    files = {
        "SEGMENT1_LOAD00000001.csv": "a,0\nb,0\n",
        "31012024/20240131-101500123.csv": "U,a,1\nI,c,1\n",
        "01022024/20240201-101500123.csv": "U,a,2\nd,b,\n",
    }
    assert [lake.drop(name, body, day) for day, (name, body) in enumerate(files.items())] == ["loaded"] * 3
    assert lake.drop("20240202-000000000.csv", "DELETE,a,\n", day=3) == "Rejected"
    lake.run("unload", "db.t", "s3://lake/in/20240202-000000000.csv")
    assert lake.drop("SEGMENT1_LOAD00000001.csv", "a,5\nb,5\n", day=9) == "held"
    assert rows(lake) == [("a", 2), ("c", 1)]
    lake.delete(*list(files)[1:])
    lake.run("load", "db.t")
    assert rows(lake) == [("a", 5), ("b", 5)]
    assert_clean(lake)


def test_a_headerless_file_keeps_its_columns_when_trino_changes_the_table(lake):
    lake.create_iceberg(*DMS, columns="id string, fax string, email string", partitions="")
    event = lake.upload("20240131-101500123.csv", "I,a,03-1234,a@x\n")
    lake.function().invoke(event)
    lake.query("ALTER TABLE iceberg.db.t DROP COLUMN fax")
    lake.query("ALTER TABLE iceberg.db.t ADD COLUMN phone varchar")
    assert outcome(lake.function().invoke(event)) == "loaded"
    lake.drop("20240201-101500123.csv", "I,b,b@x,090-1\n")
    lake.run("load", "db.t", "--force")
    assert lake.query("SELECT id, email, phone FROM db.t ORDER BY 1") == [("a", "a@x", None), ("b", "b@x", "090-1")]
    assert_clean(lake)


@pytest.mark.parametrize("write", ["replace_table", "replace_partitions"])
def test_a_cut_file_is_held(lake, write):
    lake.create_iceberg(f"write={write}")
    lake.drop("1.csv", many(range(400)))
    assert (lake.drop("2.csv", many(range(3))), count(lake)) == ("held", 400)
    assert "400 rows" in lake.run("status", "db.t", status=1)


def test_an_export_appears_whole_and_does_not_double_when_it_is_written_again(lake):
    lake.create("write=replace_table", "key_pattern=^(?<batch>[^/]+)/")
    seen = []
    for batch, parts in [("1", "abc"), ("2", "abc"), ("2", "xyz")]:
        lake.delete(*(f"{batch}/{part}.csv" for part in "abc"))
        for part in parts:
            lake.drop(f"{batch}/{part}.csv", many(range(100), p=batch))
            seen.append(count(lake))
        if batch == "1":
            lake.drop("1/_SUCCESS", "")
    assert (seen, lake.query("SELECT DISTINCT p FROM db.t")) == ([0] * 3 + [300] * 6, [(2,)])
    assert_clean(lake)


def test_a_trailer_unique_columns_and_a_check(lake):
    lake.create(r"trailer=^END,(?<rows>\d+),(?<sum_p>\d+)", "unique=id", "check=p < 5")
    for body in ["a,1\nb,2", "a,1\nEND,2,3", "a,1\nb,2\nEND,2,4", "a,1\na,2\nEND,2,3", "a,1\nb,5\nEND,2,6"]:
        assert lake.drop("a.csv", f"id,p\n{body}\n") == "Rejected"
    assert (lake.drop("a.csv", "id,p\na,1\nb,2\nEND,2,3\n"), rows(lake)) == ("loaded", [("a", 1), ("b", 2)])


def test_a_daily_file_under_one_name_and_next_years_file(lake):
    lake.create_iceberg()
    for name, day in [("export.csv", 1), ("0305.csv", 366)]:
        lake.drop(name, f"id,p\nfirst {name},1\n", day=0)
        assert lake.drop(name, f"id,p\nsecond {name},1\n", day=day) == "held"
    lake.run("set", "db.t", "same_name=add")
    lake.run("load", "db.t")
    lake.drop("export.csv", "id,p\nthird,1\n", day=2)
    assert count(lake) == 5
    assert_clean(lake)


@pytest.mark.parametrize("partitions", ["bucket(4, p)", "day(at)"])
def test_partitions_that_are_not_the_senders_are_not_replaced(lake, partitions):
    lake.create_iceberg("timezone=Asia/Tokyo", columns="id string, p int, at timestamptz", partitions=partitions)
    assert "would remove rows" in lake.run("set", "db.t", "write=replace_partitions", status=2)


def test_a_correction_that_is_gone_before_its_load_is_lost_until_accepted(lake):
    lake.create()
    lake.drop("a.csv", "id,p\na,1\n", day=0)
    event = lake.upload("a.csv", "id,p\nb,1\n")
    event["Records"][0]["s3"]["object"]["eTag"] = lake.s3.head_object(Bucket="lake", Key="in/a.csv")["ETag"].strip('"')
    lake.delete("a.csv")
    assert (outcome(lake.function().invoke(event)), lake.states()) == ("Failed", ["lost"])
    lake.run("accept", "db.t")
    assert (rows(lake), lake.states(status=0)) == ([("a", 1)], ["loaded"])


def test_a_correction_that_was_not_loaded_does_not_turn_clean_when_it_expires(lake):
    lake.create()
    lake.drop("a.csv", many(range(400)))
    assert lake.drop("a.csv", many(range(3))) == "held"
    lake.delete("a.csv")
    assert (count(lake), lake.states()) == (400, ["lost"])


def test_a_rolled_back_deletion_is_seen_after_optimize(lake):
    lake.create_iceberg(*UPSERT, "delete_when=Op=D")
    lake.drop("1.csv", "Op,id,p\nI,a,1\nI,b,1\n")
    lake.drop("2.csv", "Op,id,p\nI,c,1\n")
    before = stack.iceberg_catalog(lake.moto).load_table("db.t").current_snapshot().snapshot_id
    lake.drop("3.csv", "Op,id,p\nD,a,\n")
    lake.query(f"CALL iceberg.system.rollback_to_snapshot('db', 't', {before})")
    lake.query("ALTER TABLE iceberg.db.t EXECUTE optimize")
    assert lake.reports("status", "db.t", "s3://lake/in/3.csv", status=1)[0]["state"] == "missing outputs"
    lake.run("load", "db.t", "s3://lake/in/3.csv", "--force")
    assert rows(lake) == [("b", 1), ("c", 1)]
    assert_clean(lake)


def test_a_table_that_is_made_again_forgets_old_deletions(lake):
    lake.create_iceberg(*UPSERT, "delete_when=Op=D")
    lake.drop("1.csv", "Op,id,p\nI,a,1\n")
    lake.drop("2.csv", "Op,id,p\nD,a,\n")
    lake.delete("2.csv")
    lake.query("DROP TABLE iceberg.db.t")
    lake.glue.delete_table(DatabaseName="db", Name="t_feed")
    lake.create_iceberg(*UPSERT, "delete_when=Op=D")
    lake.run("load", "db.t")
    assert rows(lake) == [("a", 1)]
    assert_clean(lake)


def test_an_expired_full_load_is_not_unloaded_on_our_advice(lake):
    lake.create_iceberg(*DMS)
    lake.drop("LOAD00000001.csv", "a,0\nb,0\n", day=0)
    lake.drop("20240102-000000000.csv", "U,a,1\n", day=1)
    lake.delete("LOAD00000001.csv")
    assert "unload" not in lake.run("unload", "db.t", "s3://lake/in/20240102-000000000.csv", status=2)
    assert "1 row at stake" in lake.run("unload", "db.t", "s3://lake/in/LOAD00000001.csv", "--dry-run", status=2)
    assert "--force" in lake.run("unload", "db.t", "s3://lake/in/LOAD00000001.csv", status=2)
    assert rows(lake) == [("a", 1), ("b", 0)]


def test_an_upsert_into_a_table_that_trino_filled(lake):
    lake.create_iceberg(*UPSERT)
    lake.query("INSERT INTO iceberg.db.t (id, p) VALUES ('a', 0), ('b', 0), ('c', 0), ('c', 1)")
    assert lake.drop("0.csv", "id,p\na,-1\n", day=0) == "Failed"
    lake.run("set", "db.t", "start=2025-01-01")
    assert "more than one row" in lake.run("accept", "db.t", status=1)
    lake.query("DELETE FROM iceberg.db.t WHERE p = 1")
    lake.run("accept", "db.t")
    assert lake.drop("1.csv", "id,p\na,1\nb,1\n") == "loaded"
    assert_clean(lake)
    assert (lake.drop("1.csv", "id,p\na,2\n"), rows(lake)) == ("held", [("a", 1), ("b", 1), ("c", 0)])


def test_a_key_that_a_change_to_upsert_leaves_twice_is_never_called_healthy(lake):
    lake.create_iceberg()
    lake.drop("1.csv", "id,p\na,1\na,2\n")
    lake.delete("1.csv")
    lake.run("set", "db.t", *UPSERT)
    lake.run("load", "db.t", "--force")
    lake.run("status", "db.t", status=1)
    assert "more than one row" in lake.run("accept", "db.t", status=1)
    lake.drop("2.csv", "id,p\na,3\n")
    assert rows(lake) == [("a", 3)]


def test_rows_that_trino_deleted_stay_out_once_accepted(lake):
    lake.create_iceberg()
    lake.drop("a.csv", "id,p\na,1\nb,1\n")
    lake.query("DELETE FROM iceberg.db.t WHERE id = 'b'")
    lake.run("accept", "db.t")
    lake.delete("a.csv")
    lake.drop("done/a.csv", "id,p\na,1\nb,1\n")
    lake.run("load", "db.t")
    assert rows(lake) == [("a", 1)]
    assert_clean(lake)


@pytest.mark.parametrize("create", ["create", "create_iceberg"])
def test_an_erased_value_stays_out(lake, create):
    getattr(lake, create)("max_bad_rows=1")
    lake.drop("a.csv", "id,p\nsato,1\nkept,1\nsato,2\nsato,oops\n")
    erase = ("erase", "db.t", "--where", "id=sato")
    assert ("would erase 2 rows" in lake.run(*erase, "--dry-run"), count(lake)) == (True, 3)
    assert ("the source files" in lake.run(*erase), rows(lake)) == (True, [("kept", 1)])
    ledger = [lake.s3.get_object(Bucket="lake", Key=key)["Body"] for key in stack.keys(lake.s3, "lake", "_hivedrop/")]
    assert not any(b"sato" in body.read() for body in ledger)
    lake.drop("b.csv", "id,p\nsato,3\n")
    lake.run("load", "db.t", "--force")
    assert rows(lake) == [("kept", 1)]
    assert_clean(lake)
