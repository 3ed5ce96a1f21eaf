"""The function itself, built and deployed by cargo-lambda."""

import hashlib
import io
import os
import re
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from typing import Any

from folders import LEDGER, as_folder
from settings import Refusal, Settings, listed

ROOT = Path(__file__).resolve().parents[2]
# Parquet sources and rows beyond the memory budget wait here. All of it adds about 1% to the default function's price.
DISK_MEGABYTES = 10240
MAX_DIRECT_UPLOAD_BYTES = 50 * 2**20


def cargo_lambda(*arguments: str) -> None:
    if subprocess.run(["cargo", "lambda", *arguments], cwd=ROOT).returncode:
        raise Refusal(f"`cargo lambda {arguments[0]}` failed")


def cargo_lambda_deploy(*arguments: str) -> None:
    """IAM takes some seconds to let Lambda assume a new role, and cargo-lambda waits only for roles that it made."""
    for _ in range(12):
        done = subprocess.run(["cargo", "lambda", "deploy", *arguments], cwd=ROOT, stderr=subprocess.PIPE, text=True)
        # Its messages are wrapped.
        if not done.returncode or "cannotbeassumed" not in re.sub(r"\W", "", done.stderr):
            break
        time.sleep(5)
    print(done.stderr, end="", file=sys.stderr)
    if done.returncode:
        raise Refusal("`cargo lambda deploy` failed")


def command_line() -> list[str]:
    """`HIVEDROP` names an installed command of the same version, which saves building one."""
    if given := os.environ.get("HIVEDROP"):
        return [given]
    return ["cargo", "run", "--locked", f"--manifest-path={ROOT}/Cargo.toml", "--"]


def zipped(binary: Path) -> bytes:
    entry = zipfile.ZipInfo("bootstrap")
    entry.external_attr, entry.compress_type = 0o100755 << 16, zipfile.ZIP_DEFLATED
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(entry, binary.read_bytes())
    return buffer.getvalue()


def check_size(package: bytes, remedy: str) -> None:
    if len(package) > MAX_DIRECT_UPLOAD_BYTES:
        raise Refusal(f"the zip has {len(package):,} bytes, and Lambda takes more than 50 MiB only from S3; {remedy}")


def variables(settings: Settings) -> dict[str, str]:
    prefixes = listed(settings.source_prefixes) or [""]
    given = {
        "HIVEDROP_DATABASES": ",".join(settings.database_names),
        "HIVEDROP_SOURCES": ",".join(f"s3://{settings.bucket}/{as_folder(prefix)}" for prefix in prefixes),
        "HIVEDROP_EVENT_BUS": "default",
        "HIVEDROP_PARTIAL_BATCHES": "true" if settings.trigger == "queue" else "",
        "HIVEDROP_ENCRYPTION": settings.encryption,
    }
    return {name: value for name, value in given.items() if value}


def build(settings: Settings) -> Path:
    folder = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "lambda"
    options = ["--arm64" if settings.arm64 == "1" else "--x86-64"]
    if settings.sql == "0":
        options.append("--no-default-features")
    cargo_lambda("build", "--release", "--locked", f"--lambda-dir={folder}", *options)
    return folder / "hivedrop" / "bootstrap"


class Function:
    def __init__(self, session: Any, name: str) -> None:
        self.session, self.client, self.name = session, session.client("lambda"), name

    def describe(self) -> Any:
        try:
            return self.client.get_function_configuration(FunctionName=self.name)
        except self.client.exceptions.ResourceNotFoundException:
            return None

    def deploy(self, binary: Path, role: str, settings: Settings) -> bool:
        """Tells whether anything changed."""
        description = f"hivedrop, build {hashlib.sha256(binary.read_bytes()).hexdigest()[:16]}"
        architectures = ["arm64" if settings.arm64 == "1" else "x86_64"]
        found = self.describe() or {}
        present = [found.get(key) for key in ("Description", "Role", "MemorySize", "Timeout", "Architectures")]
        present.append(found.get("Environment", {}).get("Variables"))
        sizes = [int(settings.memory_mb), int(settings.timeout_seconds)]
        if present == [description, role, *sizes, architectures, variables(settings)]:
            return False
        if found:
            self.configure(Description="hivedrop, deploying")
        code_key = f"{LEDGER}_code/{self.name}.zip"
        # cargo-lambda sets the architecture only when it creates a function.
        if found and found["Architectures"] != architectures:
            code: dict[str, Any] = {"ZipFile": zipped(binary)}
            if settings.code_bucket:
                self.session.client("s3").put_object(Bucket=settings.code_bucket, Key=code_key, Body=code["ZipFile"])
                code = {"S3Bucket": settings.code_bucket, "S3Key": code_key}
            self.client.update_function_code(FunctionName=self.name, Architectures=architectures, **code)
            self.wait()
        endpoint = os.environ.get("AWS_ENDPOINT_URL")
        cargo_lambda_deploy(
            f"--binary-path={binary}",
            f"--region={self.session.region_name}",
            f"--role={role}",
            f"--memory={settings.memory_mb}",
            f"--timeout={settings.timeout_seconds}",
            *([f"--s3-bucket={settings.code_bucket}", f"--s3-key={code_key}"] if settings.code_bucket else []),
            *([f"--endpoint-url={endpoint}"] if endpoint else []),
            self.name,
        )
        self.configure(Environment={"Variables": variables(settings)}, EphemeralStorage={"Size": DISK_MEGABYTES})
        if self.describe()["Architectures"] != architectures:
            raise Refusal(
                f"the function is not {architectures[0]}, so it cannot run; `make undeploy`, then deploy again"
            )
        # The description comes last, so that it vouches only for a deployment that got this far.
        self.configure(Description=description)
        return True

    def configure(self, **settings: Any) -> None:
        self.wait()
        self.client.update_function_configuration(FunctionName=self.name, **settings)
        self.wait()

    def wait(self) -> None:
        for waiter in ("function_active_v2", "function_updated_v2"):
            self.client.get_waiter(waiter).wait(FunctionName=self.name)

    def delete(self) -> None:
        if self.describe():
            self.client.delete_function(FunctionName=self.name)
