"""Makes the files of `path_list.py` from a fixed seed. Usage: path_files.py FOLDER ROWS"""

import bz2
import io
import sys
import tarfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from data import RANDOM, days, moments, phrases, vocabulary
from path_list import DAY, FIXED_WIDTHS, MOMENT

PLAIN_TIMES = "%Y-%m-%d %H:%M:%S"
CELLS_PER_ROW = 16


def orders(rows: int) -> Any:
    def digits(low: int, high: int) -> Any:
        return pl.Series(RANDOM.integers(low, high, rows)).cast(pl.String)

    def drawn(words: Any) -> Any:
        return words.gather(RANDOM.integers(0, len(words), rows))

    hosts = vocabulary("etaoinshrdlu", 40, 8) + pl.Series([".jp", ".com"] * 20)
    return pl.DataFrame(
        {
            "id": RANDOM.permutation(rows) + 10_000_000,
            "units": pl.Series(RANDOM.integers(1, 50, rows), dtype=pl.Int32),
            "price": (digits(1, 2000) + "." + digits(10, 100)).cast(pl.Decimal(10, 2)),
            "rate": RANDOM.random(rows).round(4),
            "shop": "shop " + digits(0, 900),
            "code": drawn(vocabulary("ABCDEFGH", 60, 3)) + "-" + digits(100, 1000) + "-" + digits(10, 100),
            "email": drawn(vocabulary("etaoinshrdlu", 20_000, 9)) + digits(0, 100) + "@" + drawn(hosts),
            "note": phrases(vocabulary("etaoinshrdlu", 5000, 8), rows, 6, " "),
            "day": days(rows, 365),
            "paid_at": moments(rows),
        }
    )


def as_csv(rows: Any, **options: Any) -> bytes:
    return str(rows.write_csv(**{"datetime_format": PLAIN_TIMES} | options)).encode()


def parts(rows: Any, count: int) -> list[tuple[str, bytes]]:
    slices = rows.iter_slices(max(len(rows) // count, 80))
    return [(f"{number:04}.csv", as_csv(part)) for number, part in enumerate(slices)]


def write_text(rows: Any, folder: Path) -> None:
    def sometimes(name: str, one_in: int, text: str) -> Any:
        return pl.when(pl.col.id % one_in == 0).then(pl.lit(text)).otherwise(pl.col(name).cast(pl.String)).alias(name)

    padded = [pl.col(name).cast(pl.String).str.pad_end(width) for name, width in FIXED_WIDTHS.items()]
    plain = as_csv(rows)
    contents = {
        "orders.csv": plain,
        "orders.csv.bz2": bz2.compress(as_csv(rows.head(len(rows) // 5))),
        "orders.csv.zst": pa.compress(plain, "zstd", asbytes=True),
        "orders.txt": as_csv(rows.select(pl.concat_str(padded)), include_header=False),
        "dates.csv": as_csv(rows, date_format=DAY, datetime_format=MOMENT),
        "zoned.csv": as_csv(rows, datetime_format="%Y-%m-%dT%H:%M:%S+09:00"),
        "commas.csv": as_csv(rows, separator=";", decimal_comma=True),
        "nulls.csv": as_csv(rows.with_columns(sometimes(name, 5, "N/A") for name in ("rate", "note", "day"))),
        "tildes.csv": plain.replace(b",", b"~|~"),
        "bad.csv": as_csv(rows.with_columns(sometimes("units", 1000, "many"))),
        "shops.csv": b"shop,region\n" + b"".join(b"shop %d,region %d\n" % (n, n % 47) for n in range(900)),
    }
    for width in (1000, 9000):
        cells = RANDOM.uniform(0, 1000, (max(len(rows) * CELLS_PER_ROW // width, 2), width)).round(2)
        contents[f"{width}.csv"] = as_csv(
            pl.DataFrame(np.asarray(cells), [f"d{n}" for n in range(width)], orient="row")
        )
    for name, content in contents.items():
        (folder / name).write_bytes(content)


def write_others(rows: Any, folder: Path) -> None:
    nested = rows.select("id", buyer=pl.struct("email", "shop"), tags=pl.col.note.str.split(" "), rate="rate")
    as_json = rows.with_columns(pl.col.price.cast(pl.Float64), pl.col.paid_at.dt.strftime(PLAIN_TIMES))
    as_json.head(len(rows) * 5 // 9).write_ndjson(folder / "orders.jsonl")
    as_json.head(len(rows) * 5 // 9).write_json(folder / "orders.json")
    nested.write_ndjson(folder / "nested.jsonl")
    rows.write_parquet(folder / "orders.parquet", compression="snappy")
    nested.write_parquet(folder / "nested.parquet", compression="snappy")
    rows.head(len(rows) // 4).write_excel(folder / "orders.xlsx")
    with zipfile.ZipFile(folder / "orders.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, content in parts(rows, 5000):
            zipped.writestr(name, content)
    with tarfile.open(folder / "orders.tar.gz", "w:gz", compresslevel=6) as tarred:
        for name, content in parts(rows, 50):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tarred.addfile(entry, io.BytesIO(content))


def main(folder: Path, count: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rows = orders(count)
    write_text(rows, folder)
    write_others(rows, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
