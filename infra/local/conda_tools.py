"""Installs a set of the tests' programs from conda-forge into .tools/. Usage: conda_tools.py SET"""

import asyncio
import sys

import rattler
import stack

PACKAGES = {
    "trino": ["trino-server=434", "openjdk=17"],
    "infra": ["opentofu", "terraform-provider-aws=6", "actionlint"],
}


async def install(name: str) -> None:
    tools = stack.ROOT / ".tools"
    gateway = rattler.Gateway(cache_dir=tools / "conda")
    records = await rattler.solve(
        ["conda-forge"], PACKAGES[name], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, target_prefix=tools / name, cache_dir=tools / "conda", show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1]))
