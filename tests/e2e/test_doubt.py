"""Writes that land and are answered with an error, and failures that are not the file's fault."""

import json
import os
import resource
import subprocess

import pytest
import stack
from conftest import BINARY
from proxy import Landed


def glue_error(code):
    return json.dumps({"__type": code, "message": "Something happened."})


def is_commit(call):
    return call == "AWSGlue.UpdateTable"


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, glue_error("OperationTimeoutException")),
        (400, glue_error("AnExceptionOfNextYear")),
        (429, glue_error("AnExceptionOfNextYear")),
        (500, glue_error("InternalServiceException")),
        (408, "<html>A proxy's own page</html>"),
    ],
)
def test_a_commit_that_lands_with_any_unknown_answer_leaves_the_table_whole(lake, status, body):
    lake.create_iceberg()
    left = lake.proxy.fail_first(1, is_commit, Landed(status, body))
    assert lake.drop("a.csv", "id,p\na,1\n") == "loaded"
    assert (left, lake.query("SELECT id FROM iceberg.db.t"), lake.states(status=0)) == ([], [("a",)], ["loaded"])


def test_only_a_certain_refusal_has_its_files_deleted(lake):
    lake.create_iceberg()
    for code, result, files in [("AccessDeniedException", "Failed", 1), ("OperationTimeoutException", "loaded", 7)]:
        lake.proxy.fail_first(1, is_commit, (400, glue_error(code)))
        assert (lake.drop("a.csv", "id,p\na,1\n"), len(stack.keys(lake.s3, "lake", "t/metadata/"))) == (result, files)


@pytest.mark.parametrize("call", ["PUT /lake/_hivedrop/t/loads/", "PUT /lake/t/data/", "PUT /lake/t/metadata/"])
def test_a_put_that_lands_with_an_unknown_answer_is_finished(lake, call):
    lake.create_iceberg()
    answer = Landed(400, "<Error><Code>AnErrorOfNextYear</Code></Error>")
    left = lake.proxy.fail_first(1, lambda made: made.startswith(call), answer)
    assert lake.drop("a.csv", "id,p\na,1\n") == "loaded"
    assert (left, lake.query("SELECT id FROM iceberg.db.t"), lake.states(status=0)) == ([], [("a",)], ["loaded"])


def test_create_and_set_that_land_with_a_timeout_succeed(lake):
    answer = Landed(400, glue_error("OperationTimeoutException"))
    lake.proxy.fail_first(1, lambda call: call == "AWSGlue.CreateTable", answer)
    lake.create_iceberg()
    left = lake.proxy.fail_first(1, is_commit, answer)
    lake.run("set", "db.t", "max_bad_rows=1")
    assert (left, lake.drop("a.csv", "id,p\na,1\nb,bad\n")) == ([], "loaded")


def test_a_disk_that_fills_under_a_sort_does_not_reject_the_file(lake):
    lake.write_ddl(columns="id string", partitions="")
    (lake.folder / "a.csv").write_text("id\n" + "".join(os.urandom(1000).hex() + "\n" for _ in range(25_000)))
    done = subprocess.run(
        [BINARY, "check", "a.csv", "--ddl=t.sql", "--set=sql=SELECT id FROM source ORDER BY id", "--json"],
        cwd=lake.folder,
        env=lake.environment,
        capture_output=True,
        # Python ignores SIGXFSZ, so a write past this limit fails as on a full disk.
        restore_signals=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
    )
    report = json.loads(done.stdout)
    assert (done.returncode, report["outcome"]) == (3, "failed") and "temporary disk" in report["error"]["message"]
