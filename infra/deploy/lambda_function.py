"""The function itself, built and deployed by cargo-lambda."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from settings import Refusal, Settings

ROOT = Path(__file__).resolve().parents[2]
# Parquet sources and rows beyond the memory budget wait here. All of it adds about 1% to the default function's price.
DISK_MEGABYTES = 10240


def cargo_lambda(*arguments: str) -> None:
    if subprocess.run(["cargo", "lambda", *arguments], cwd=ROOT).returncode:
        raise Refusal(f"`cargo lambda {arguments[0]}` failed")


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
        databases = ",".join(settings.database_names)
        description = f"hivedrop, build {hashlib.sha256(binary.read_bytes()).hexdigest()[:16]}"
        found = self.describe() or {}
        present = [found.get(key) for key in ("Description", "Role", "MemorySize")]
        present.append(found.get("Environment", {}).get("Variables", {}).get("HIVEDROP_DATABASES"))
        is_stale = present != [description, role, int(settings.memory_mb), databases]
        if is_stale:
            if found:
                self.wait()
                self.client.update_function_configuration(FunctionName=self.name, Description="hivedrop, deploying")
                self.wait()
            endpoint = os.environ.get("AWS_ENDPOINT_URL")
            # --env-var would split the databases at their commas.
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "env").write_text(f"HIVEDROP_DATABASES={databases}\n", encoding="utf-8")
                cargo_lambda(
                    "deploy",
                    f"--binary-path={binary}",
                    f"--region={self.session.region_name}",
                    f"--role={role}",
                    f"--memory={settings.memory_mb}",
                    f"--env-file={folder}/env",
                    *([f"--endpoint-url={endpoint}"] if endpoint else []),
                    self.name,
                )
            # The description comes last, so that it vouches only for a deployment that got this far.
            self.wait()
            self.client.update_function_configuration(
                FunctionName=self.name, Description=description, EphemeralStorage={"Size": DISK_MEGABYTES}
            )
            self.wait()
        return is_stale

    def wait(self) -> None:
        for waiter in ("function_active_v2", "function_updated_v2"):
            self.client.get_waiter(waiter).wait(FunctionName=self.name)

    def delete(self) -> None:
        if self.describe():
            self.client.delete_function(FunctionName=self.name)
