"""Takes one of `path_list.py`'s ways with a peer, and prints the processor's and the clock's seconds after its import.

Usage: path_peers.py PEER NAME FOLDER OUT THREADS, or path_peers.py digest NAME OUT
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from path_list import ORDERS, SHOPS, WAYS, Way

DUCKDB_NESTED = {"struct<email:string,shop:string>": "struct(email string, shop string)", "array<string>": "string[]"}


def with_polars(way: Way, folder: Path, out: Path, threads: int) -> Callable[[], object]:
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import fastexcel  # noqa: F401
    import polars as pl
    import pyarrow  # noqa: F401

    types = {"int": pl.Int32, "bigint": pl.Int64, "double": pl.Float64, "string": pl.String, "date": pl.Date}
    types |= {"timestamp": pl.Datetime("us"), "decimal(10,2)": pl.Decimal(10, 2), "array<string>": pl.List(pl.String)}
    types |= {"struct<email:string,shop:string>": pl.Struct({"email": pl.String, "shop": pl.String})}

    def schema(columns: dict[str, str]) -> dict[str, object]:
        return {name: types[kind] for name, kind in columns.items()}

    def convert() -> None:
        assert way.polars
        if way.sql:
            orders, shops = (
                pl.scan_csv(folder / name, schema=schema(columns))
                for name, columns in ((way.file, ORDERS), ("shops.csv", SHOPS))
            )
            rows = way.polars(pl, orders, shops)
        else:
            rows = way.polars(pl, folder / way.file, schema(way.columns))
        rows.sink_parquet(out / "0.parquet", compression="snappy")

    return convert


def with_duckdb(way: Way, folder: Path, out: Path, threads: int) -> Callable[[], object]:
    import duckdb

    def filled(text: str, file: str, columns: dict[str, str]) -> str:
        types = {name: DUCKDB_NESTED.get(kind, kind) for name, kind in columns.items()}
        zoned = types | {"paid_at": "timestamptz"}
        return text.format(
            file=repr(str(folder / file)), types=types, zoned_types=zoned, csv="header = true, auto_detect = false"
        )

    assert way.duckdb
    connection = duckdb.connect(config={"threads": threads})
    connection.execute("SET enable_progress_bar = false")
    if way.sql:
        for name, file, columns in (("orders", way.file, ORDERS), ("shops", "shops.csv", SHOPS)):
            rows = filled("FROM read_csv({file}, columns = {types}, {csv})", file, columns)
            connection.execute(f"CREATE VIEW {name} AS {rows}")
    rows = way.duckdb if way.sql else filled(way.duckdb, way.file, way.columns)
    return lambda: connection.execute(f"COPY ({rows}) TO '{out}/0.parquet' (FORMAT parquet, COMPRESSION snappy)")


def digest(way: Way, out: str) -> object:
    """The row count, and a sum of whole rows' hashes that does not depend on their order."""
    import duckdb

    cells = [f"{name}::{DUCKDB_NESTED.get(kind, kind)}" for name, kind in way.columns.items()]
    # With no table, the columns are the doubles of a wide file.
    row = f"hash({', '.join(cells)})" if 0 < len(cells) < 100 else "hash([*columns('^d[0-9]*7$')]::double[])"
    duckdb.execute("SET enable_progress_bar = false")
    return duckdb.execute(f"SELECT count(*), sum({row}) FROM '{out}/**/*.parquet'").fetchone()


def main(peer: str, name: str, *arguments: str) -> None:
    if peer == "digest":
        print(digest(WAYS[name], *arguments))
        return
    folder, out, threads = arguments
    convert = {"polars": with_polars, "duckdb": with_duckdb}[peer](WAYS[name], Path(folder), Path(out), int(threads))
    processor, clock = time.process_time(), time.perf_counter()
    convert()
    print(time.process_time() - processor, time.perf_counter() - clock)


if __name__ == "__main__":
    main(*sys.argv[1:])
