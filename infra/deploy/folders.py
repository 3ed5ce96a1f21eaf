"""The folders that the function may read and write: those given, or else those of the catalog's served tables."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from settings import Refusal, Settings, listed

LEDGER = "_hivedrop/"


@dataclass(frozen=True)
class Folders:
    sources: list[str]
    tables: list[str]
    # Each database and table that the function adds columns to.
    growing_tables: list[tuple[str, str]]
    warnings: list[str]


def as_folder(prefix: str) -> str:
    return f"{prefix.strip('/')}/".lstrip("/")


def outermost(folders: Iterable[str]) -> list[str]:
    """S3 refuses two notifications of which one holds the other."""
    distinct = set(folders)
    return sorted(folder for folder in distinct if not any(folder.startswith(other) for other in distinct - {folder}))


def read_tables(glue: Any, databases: list[str]) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for database in databases:
        try:
            for page in glue.get_paginator("get_tables").paginate(DatabaseName=database):
                tables |= {f"{database}.{table['Name']}": table for table in page["TableList"]}
        except glue.exceptions.EntityNotFoundException:
            raise Refusal(f"there is no Glue database {database} in {glue.meta.region_name}") from None
    return tables


def location(table: Any) -> str:
    return str(table.get("StorageDescriptor", {}).get("Location", ""))


def lower_case_properties(table: Any) -> dict[str, str]:
    return {key.lower(): value for key, value in table.get("Parameters", {}).items()}


def find(glue: Any, settings: Settings) -> Folders:
    tables = read_tables(glue, settings.database_names)
    warnings: list[str] = []
    sources, locations = {}, {}
    growing_tables = []
    for name, table in tables.items():
        properties = lower_case_properties(table)
        if not (source := properties.get("hivedrop.source", "").strip()):
            continue
        locations[f"the location of {name}"] = location(table)
        on_source_table = lower_case_properties(tables.get(source.lower(), {}))
        if (on_source_table | properties).get("hivedrop.extra_columns", "").strip().lower() == "add":
            growing_tables.append((name.split(".")[0], table["Name"]))
        if "://" in source or source.lower() in tables:
            sources[f"the source of {name}"] = source if "://" in source else location(tables[source.lower()])
        else:
            warnings.append(f"{name} reads the table {source}, which is not in DATABASES")
        query = re.sub('["`]', "", properties.get("hivedrop.sql", "").lower())
        for read in re.findall(r"\b(?:from|join)\s+([\w.]+)", query):
            if lookup := tables.get(read) or tables.get(f"{name.split('.')[0]}.{read}"):
                sources[f"the table {read} that {name} reads"] = location(lookup)
            elif "." in read and read.split(".")[0] not in settings.database_names:
                warnings.append(f"if {name} reads a table {read}, add its database to DATABASES")
        if query and settings.sql != "1":
            warnings.append(f"{name} has hivedrop.sql, which needs SQL=1")
    # A served table's changes reach its readers with no event.
    sources = {what: uri for what, uri in sources.items() if uri not in locations.values()}

    def covering(uris: dict[str, str], bucket: str, variable: str, given: str) -> list[str]:
        chosen, found = [as_folder(prefix) for prefix in listed(given)], []
        for what, uri in uris.items():
            its_bucket, _, key = uri.partition("://")[2].partition("/")
            if its_bucket != bucket:
                warnings.append(f"{what}, {uri}, is not in the bucket {bucket}")
            elif chosen and not as_folder(key).startswith(tuple(chosen)):
                warnings.append(f"{what}, {uri}, is outside {variable}")
            else:
                found.append(as_folder(key))
        return outermost(chosen or found)

    folders = Folders(
        covering(sources, settings.bucket, "SOURCE_PREFIXES", settings.source_prefixes),
        covering(locations, settings.table_bucket, "TABLE_PREFIXES", settings.table_prefixes),
        growing_tables,
        warnings,
    )
    if not (folders.sources and folders.tables):
        warnings.append("no table is served yet; create one that has hivedrop.source, then run `make deploy` again")
    return folders
