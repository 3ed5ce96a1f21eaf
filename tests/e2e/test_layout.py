"""The imports of `src/` keep to the table in docs/architecture.md, and no file imports itself through others."""

import graphlib
import re

import stack

SOURCE = stack.ROOT / "src"


def expand(tree):
    """The paths of a `use`, such as `a::{b, c::d}`."""
    while group := re.search(r"((?:\w+::)*)\{([^{}]*)\}", tree):
        members = (group[1] + member for member in group[2].split(",") if member)
        tree = tree[: group.start()] + ",".join(members) + tree[group.end() :]
    return [[part for part in path.split("::") if part != "self"] for path in tree.split(",") if path]


def module_of(file):
    return tuple(part for part in file.relative_to(SOURCE).with_suffix("").parts if part != "mod")


FILES = {module_of(file): file.read_text().split("#[cfg(test)]\nmod tests {")[0] for file in SOURCE.rglob("*.rs")}


def imports(module, statement):
    for tree in re.findall(rf"(?m)^{statement} ([^;]*);", FILES[module]):
        for first, *rest in expand(re.sub(r"\s+as \w+|\s", "", tree)):
            if first in ("crate", "super"):
                yield (*(() if first == "crate" else module[:-1]), *rest)
            elif (*module, first) in FILES:
                yield (*module, first, *rest)


def file_defining(path):
    module = next(path[:length] for length in range(len(path), 0, -1) if path[:length] in FILES)
    exported = (found for found in imports(module, r"pub\S* use") if path[len(module) :][:1] == found[-1:])
    return next(map(file_defining, exported), module)


GRAPH = {module: {file_defining(path) for path in imports(module, "use")} for module in FILES if module != ("lib",)}


def test_no_file_imports_itself_through_others():
    assert ("table", "recipe") in GRAPH[("convert", "converter")]
    graphlib.TopologicalSorter(GRAPH).prepare()


def test_a_module_imports_only_those_below_it():
    table = (stack.ROOT / "docs" / "architecture.md").read_text().split("## Layout")[1].split("\n## ")[0]
    rows = re.findall(r"(?m)^\| (`.*?) \|", table)
    level = {name: number for number, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    for module, imported in GRAPH.items():
        for other in imported:
            assert module[0] == other[0] or level[module[0]] < level[other[0]], f"{module} imports {other}"
