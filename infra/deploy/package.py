"""`make package`: the function's zip, for Terraform or the template, with its checksum."""

import argparse
import hashlib
import os
import sys
from pathlib import Path

from lambda_function import ROOT, build, check_size, zipped
from settings import Refusal, Settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="package this build of the function, instead of making one")
    parser.add_argument("--out", type=Path, default=ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "package")
    arguments, settings = parser.parse_args(), Settings().overridden(os.environ)
    content = zipped(arguments.binary or build(settings))
    path = arguments.out / f"hivedrop-lambda-{'arm64' if settings.arm64 == '1' else 'x86_64'}.zip"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.with_suffix(".zip.sha256").write_text(f"{hashlib.sha256(content).hexdigest()}  {path.name}\n")
    print(f"{path}: {len(content) / 1e6:.1f} MB")
    check_size(content, "use the template, or give the Terraform module a package_upload")


if __name__ == "__main__":
    try:
        main()
    except Refusal as error:
        sys.exit(f"error: {error}")
