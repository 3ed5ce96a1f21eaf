"""Converts a workload with a peer, and prints the processor's and the clock's seconds after its import.

Usage: peers.py PEER NAME FOLDER OUT THREADS, or peers.py digest NAME OUT
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from workloads import BY_NAME, Workload


def with_polars(workload: Workload, file: Path, out: Path, threads: int) -> Callable[[], object]:
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars as pl

    types = {"tinyint": pl.Int8, "smallint": pl.Int16, "int": pl.Int32, "bigint": pl.Int64, "double": pl.Float64}
    types |= {"boolean": pl.Boolean, "string": pl.String, "date": pl.Date, "timestamp": pl.Datetime("us")}
    types |= {"decimal(15,2)": pl.Decimal(15, 2)}
    schema = {name: types[kind] for name, kind in workload.columns.items()}
    target = pl.PartitionBy(out, key=workload.partition, include_key=False) if workload.partition else out / "0.parquet"
    options = {"separator": workload.delimiter, "schema": schema}
    if workload.encoding != "utf-8":
        return lambda: pl.read_csv(file, encoding=workload.encoding, **options).write_parquet(
            target, compression=workload.compression
        )
    return lambda: pl.scan_csv(file, **options).sink_parquet(target, compression=workload.compression)


def with_duckdb(workload: Workload, file: Path, out: Path, threads: int) -> Callable[[], object]:
    import duckdb

    connection = duckdb.connect(config={"threads": threads})
    connection.execute("SET enable_progress_bar = false")
    rows = "SELECT * FROM read_csv($file, header = true, auto_detect = false, delim = $delimiter, columns = $columns)"
    by = f", PARTITION_BY ({workload.partition})" if workload.partition else ""
    values = {"file": str(file), "delimiter": workload.delimiter, "columns": workload.columns}
    values["out"] = str(out if workload.partition else out / "0.parquet")
    return lambda: connection.execute(
        f"COPY ({rows}) TO $out (FORMAT parquet, COMPRESSION {workload.compression}{by})", values
    )


def with_pyarrow(workload: Workload, file: Path, out: Path, threads: int) -> Callable[[], object]:
    import pyarrow as pa
    import pyarrow.csv as csv
    import pyarrow.dataset as dataset

    pa.set_cpu_count(threads)
    types = {"tinyint": pa.int8(), "smallint": pa.int16(), "int": pa.int32(), "bigint": pa.int64()}
    types |= {"double": pa.float64(), "boolean": pa.bool_(), "string": pa.string(), "date": pa.date32()}
    types |= {"timestamp": pa.timestamp("us"), "decimal(15,2)": pa.decimal128(15, 2)}
    parsing = csv.ParseOptions(delimiter=workload.delimiter, newlines_in_values=workload.has_line_breaks)
    typing = csv.ConvertOptions(
        column_types={name: types[kind] for name, kind in workload.columns.items()}, strings_can_be_null=True
    )
    reading = csv.ReadOptions(encoding=workload.encoding)
    return lambda: dataset.write_dataset(
        csv.open_csv(file, read_options=reading, parse_options=parsing, convert_options=typing),
        out,
        format="parquet",
        file_options=dataset.ParquetFileFormat().make_write_options(compression=workload.compression),
        partitioning=[workload.partition] if workload.partition else None,
        partitioning_flavor="hive" if workload.partition else None,
        min_rows_per_group=1 << 17,
    )


def with_chdb(workload: Workload, file: Path, out: Path, threads: int) -> Callable[[], object]:
    import chdb

    types = {"tinyint": "Int8", "smallint": "Int16", "int": "Int32", "bigint": "Int64", "double": "Float64"}
    types |= {"boolean": "Bool", "string": "String", "date": "Date32", "timestamp": "DateTime64(6)"}
    types |= {"decimal(15,2)": "Decimal(15,2)"}
    structure = ", ".join(f"{name} Nullable({types[kind]})" for name, kind in workload.columns.items())
    by = f"PARTITION BY assumeNotNull({workload.partition})" if workload.partition else ""
    target = f"{out}/{workload.partition}={{_partition_id}}/0.parquet" if by else f"{out}/0.parquet"
    settings = {
        "max_threads": threads,
        "max_parsing_threads": threads,
        "input_format_tsv_empty_as_default": 1,
        "output_format_parquet_compression_method": f"'{workload.compression}'",
        # Otherwise its doubles are not the nearest ones.
        "precise_float_parsing": 1,
        "session_timezone": "'UTC'",
    }
    source = f"file('{file}', {'TSV' if workload.suffix == 'tsv' else 'CSV'}WithNames, '{structure}')"
    query = f"INSERT INTO FUNCTION file('{target}', Parquet) {by} SELECT * FROM {source}"
    connection = chdb.connect()
    connection.query("SET " + ", ".join(f"{name} = {value}" for name, value in settings.items()))
    return lambda: connection.query(query)


def digest(workload: Workload, out: str) -> object:
    """The row count, and a sum of whole rows' hashes that does not depend on their order."""
    import duckdb

    row = ", ".join(f"{name}::{kind}" for name, kind in workload.columns.items())
    query = f"SELECT count(*), sum(hash({row})) FROM read_parquet($files, hive_partitioning = true)"
    duckdb.execute("SET enable_progress_bar = false")
    return duckdb.execute(query, {"files": f"{out}/**/*.parquet"}).fetchone()


def main(peer: str, name: str, *arguments: str) -> None:
    if peer == "digest":
        print(digest(BY_NAME[name], *arguments))
        return
    folder, out, threads = arguments
    prepare = {"polars": with_polars, "duckdb": with_duckdb, "pyarrow": with_pyarrow, "chdb": with_chdb}[peer]
    convert = prepare(BY_NAME[name], BY_NAME[name].file(Path(folder)), Path(out), int(threads))
    processor, clock = time.process_time(), time.perf_counter()
    convert()
    print(time.process_time() - processor, time.perf_counter() - clock)


if __name__ == "__main__":
    main(*sys.argv[1:])
