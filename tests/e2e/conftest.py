import json
import os
import subprocess
import urllib.request

import permissions
import pytest
import stack
from proxy import FUNCTION_KEY, Proxy
from runtime import Function, s3_event

BINARY = os.environ.get("HIVEDROP", str(stack.ROOT / "target" / "debug" / "hivedrop"))


class Lake:
    """An empty account with the bucket `lake`. The table `db.t` is fed from `in/`."""

    def __init__(self, moto, folder):
        urllib.request.urlopen(f"{moto}/moto-api/reset", data=b"").close()
        self.moto, self.folder, self.proxy, self.functions = moto, folder, Proxy(moto), []
        self.environment = stack.environment(self.proxy.endpoint) | {"HIVEDROP_DATABASES": "db"}
        self.s3, self.glue = stack.client("s3", moto), stack.client("glue", moto)
        self.s3.create_bucket(Bucket="lake")

    def start(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([BINARY, *arguments], cwd=self.folder, env=self.environment, text=True, **pipes)

    def run(self, *arguments, status=0):
        process = self.start(*arguments)
        out, err = process.communicate(timeout=600)
        assert process.returncode == status, out + err
        return out if "--json" in arguments or "infer" in arguments else out + err

    def reports(self, *arguments, status=0):
        return [json.loads(line) for line in self.run(*arguments, "--json", status=status).splitlines()]

    def write_ddl(self, columns="id string", partitions="p int"):
        by = f"PARTITIONED BY ({partitions})" if partitions else ""
        (self.folder / "t.sql").write_text(
            f"CREATE EXTERNAL TABLE db.t ({columns}) {by} STORED AS PARQUET LOCATION 's3://lake/t/' "
            "TBLPROPERTIES ('hivedrop.source'='s3://lake/in/')"
        )

    def create(self, *settings, **shape):
        self.write_ddl(**shape)
        self.run("create", "--ddl", "t.sql", *(f"--set={setting}" for setting in settings))

    def upload(self, name, body):
        self.s3.put_object(Bucket="lake", Key=f"in/{name}", Body=body)
        return s3_event("lake", f"in/{name}")

    def function(self):
        self.functions.append(Function([BINARY], self.environment | {"AWS_ACCESS_KEY_ID": FUNCTION_KEY}))
        return self.functions[-1]

    def table(self, name="t"):
        return stack.read_table(self.moto, "db", name, self.folder / "read")

    def rows(self, name="t"):
        table = self.table(name)
        return [] if table is None else table.order("1").fetchall()


@pytest.fixture(scope="session")
def moto():
    with stack.moto() as endpoint:
        yield endpoint


@pytest.fixture
def lake(moto, tmp_path):
    lake = Lake(moto, tmp_path)
    yield lake
    for function in lake.functions:
        function.kill()
    lake.proxy.shutdown()
    lake.proxy.server_close()
    assert {action for action, _ in lake.proxy.needs} <= permissions.USED
