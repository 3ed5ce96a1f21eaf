"""Makes the files of `formats.py`. Usage: awkward.py FOLDER"""

import json
import random
import sys
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

NAMES = ["id", "price", "at", "shop", "note"]


def rows(count: int) -> Iterator[list[Any]]:
    draw = random.Random(1)
    for number in range(count):
        moment = datetime(2024, 1, 1) + timedelta(seconds=draw.randrange(30_000_000))
        yield [
            number,
            draw.randrange(100_000) / 100,
            moment,
            f"shop {draw.randrange(500)}",
            f"{draw.getrandbits(96):x}",
        ]


def write_formats(folder: Path, name: str, count: int) -> None:
    with (folder / f"{name}.jsonl").open("w") as file:
        file.writelines(json.dumps(dict(zip(NAMES, row, strict=True)), default=str) + "\n" for row in rows(count))
    lines = [",".join(map(str, row)) for row in rows(count)]
    with zipfile.ZipFile(folder / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for start in range(0, count, 10_000):
            archive.writestr(f"{start}.csv", "\n".join([",".join(NAMES), *lines[start : start + 10_000]]))
    with xlsxwriter.Workbook(folder / f"{name}.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([NAMES, *rows(count)]):
            sheet.write_row(number, 0, row)


def write_zip(path: Path, members: Iterable[tuple[str, Iterable[bytes]]]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, pieces in members:
            with archive.open(name, "w", force_zip64=True) as member:
                for piece in pieces:
                    member.write(piece)


def main(folder: Path) -> None:
    folder.mkdir()
    write_formats(folder, "small", 100_000)
    write_formats(folder, "large", 1_000_000)

    draw = random.Random(1)
    (folder / "cells.csv").write_text("s\n" + "".join(draw.randbytes(2 << 20).hex() + "\n" for _ in range(16)))
    (folder / "struct.csv").write_text("id,s\n" + "1,\n" * 80_000)
    (folder / "bad.csv").write_text(
        ",".join(f"v{n}" for n in range(100)) + "\n" + (",".join(["bad" * 7] * 100) + "\n") * 110
    )
    doubles = np.random.default_rng(1).random((100, 300_000))
    pq.write_table(pa.table({f"v{n}": column for n, column in enumerate(doubles)}), folder / "doubles.parquet")

    spaces = [b" " * (1 << 20)]
    write_zip(folder / "members.zip", ((f"{n}.csv", [b"s\n"]) for n in range(300_000)))
    write_zip(folder / "one-line.zip", [("a.csv", spaces * 1024)])
    write_zip(folder / "strings.xlsx", [("xl/sharedStrings.xml", [b"<si><t>a</t></si>" * 65_536] * 512)])
    write_zip(folder / "one-cell.xlsx", [("xl/worksheets/sheet1.xml", spaces * 1024)])
    write_zip(folder / "huge.xlsx", [("xl/worksheets/sheet1.xml", spaces * 4100)])
    (folder / "keys.jsonl").write_text("".join(f'{{"k{n}":1}}\n' for n in range(1_000_000)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
