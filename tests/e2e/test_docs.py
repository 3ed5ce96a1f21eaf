"""The manual's DDL, local commands and links."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import stack
from conftest import BINARY

PAGES = [*stack.ROOT.glob("*.md"), *stack.ROOT.glob("docs/*.md")]


def blocks(language, pattern):
    found = (
        (page, block) for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    )
    return [pytest.param(block, id=page.name) for page, block in found if re.search(pattern, block)]


TABLES, LOCAL_COMMANDS = blocks("sql", "^CREATE"), blocks("sh", "hivedrop (convert|check|infer) infra/")


def test_the_blocks_are_found():
    assert len(TABLES) >= 7 and len(LOCAL_COMMANDS) >= 4


@pytest.mark.parametrize("ddl", TABLES)
def test_a_table_can_be_created(lake, ddl):
    (lake.folder / "docs.sql").write_text(ddl)
    assert "created table" in lake.run("create", "--ddl", "docs.sql")


@pytest.mark.parametrize("script", LOCAL_COMMANDS)
def test_local_commands_write_parquet(lake, script):
    (lake.folder / "infra").symlink_to(stack.ROOT / "infra")
    (lake.folder / "hivedrop").symlink_to(Path(BINARY).resolve())
    environment = lake.environment | {"PATH": f"{lake.folder}:{os.defpath}"}
    subprocess.run(
        ["sh", "-ec", re.sub("(?m)^cargo install.*", "", script)], cwd=lake.folder, env=environment, check=True
    )
    assert list(lake.folder.glob("out/**/*.parquet")) and lake.proxy.calls == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_completions_know_the_commands(lake):
    assert all("unload" in lake.run("completions", shell) for shell in ("bash", "zsh", "fish"))
