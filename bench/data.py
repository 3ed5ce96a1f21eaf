"""Makes a workload's file from a fixed seed, and a hundredth of it in small/. Usage: data.py NAME FOLDER"""

import gzip
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from workloads import BY_NAME

RANDOM = np.random.default_rng(1)


def vocabulary(letters: str, count: int, longest: int) -> Any:
    words = ("".join(RANDOM.choice(list(letters), RANDOM.integers(2, longest + 1))) for _ in range(count))
    return pl.Series(list(words))


def phrases(words: Any, rows: int, length: int, separator: str) -> Any:
    """Of `length` words at most, and half that at least. A few words are common, as in real text."""
    weights = 1 / np.arange(1, len(words) + 1)
    picks = [words.gather(RANDOM.choice(len(words), rows, p=weights / weights.sum())) for _ in range(length)]
    lengths = pl.Series(RANDOM.integers(length // 2, length + 1, rows))
    kept = [pl.when(lengths > index).then(pick) for index, pick in enumerate(picks)]
    return pl.select(pl.concat_str(kept, separator=separator, ignore_nulls=True)).to_series()


def days(rows: int, count: int) -> Any:
    return pl.Series(RANDOM.integers(19_723, 19_723 + count, rows), dtype=pl.Int32).cast(pl.Date)


def moments(rows: int) -> Any:
    return pl.from_epoch(pl.Series(RANDOM.integers(1_704_067_200, 1_735_689_600, rows)), "s")


def mixed(partitions: int, rows: int = 2_150_000) -> Any:
    return pl.DataFrame(
        {
            "t": RANDOM.integers(-128, 128, rows),
            "s": RANDOM.integers(0, 30_000, rows),
            "i": pl.Series(RANDOM.integers(0, 2**31, rows)).scatter(RANDOM.integers(0, rows, rows // 20), None),
            "b": RANDOM.integers(0, 10**13, rows),
            "d": RANDOM.normal(500, 200, rows).round(3),
            "ok": RANDOM.random(rows) < 0.5,
            "code": vocabulary("ABCDEFGH0123456789", 500, 8).gather(RANDOM.integers(0, 500, rows)),
            "note": phrases(vocabulary("etaoinshrdlu", 5000, 8), rows, 6, " "),
            "seen_on": days(rows, 1000),
            "seen_at": moments(rows),
            "day": days(rows, partitions),
        }
    )


def doubles(columns: int, rows: int) -> dict[str, Any]:
    """Columns have from a thousand to a million distinct values."""
    return {f"v{n}": RANDOM.uniform(0, 10 ** (1 + n % 3), rows).round(2 + n % 2) for n in range(columns)}


def japanese(rows: int = 600_000) -> Any:
    words = vocabulary(
        "あいうえおかきくけこさしすせそたちつてとなにのはまもりるをん商品配送店価格満足注文品質対応東京大阪", 8000, 4
    )
    words = words.scatter([5, 9, 30, 60], ["。\n", "、", '"良い"', "1,000円"])
    columns = {
        "id": np.arange(rows),
        "written_at": moments(rows),
        "shop": words.gather(RANDOM.integers(100, 400, rows)),
    }
    return pl.DataFrame(columns | {"title": phrases(words, rows, 5, ""), "body": phrases(words, rows, 52, "")})


def quotes(rows: int) -> Any:
    """A small vocabulary, with a doubled quote or a line break in most cells."""
    words = vocabulary("あいうえおかきくけこ商品配送店価格満足注文品質", 60, 5).scatter([3, 8], ['"最高"', "。\n"])
    columns = {"id": np.arange(rows), "written_at": moments(rows), "shop": words.gather(RANDOM.integers(10, 60, rows))}
    return pl.DataFrame(columns | {"title": phrases(words, rows, 8, ""), "body": phrases(words, rows, 90, "")})


def drawn(columns: dict[str, str], rows: int, values: int, filled: float = 1) -> Any:
    """Each column has its own pool of so many values."""

    def column(kind: str) -> Any:
        pool = pl.Series(RANDOM.integers(0, {"int": 1000, "double": 100_000}.get(kind, 10**10), values))
        if kind == "double":
            pool = (pool / 100).round(2)
        elif kind == "string":
            pool = "k-" + pool.cast(pl.String)
        picks = pool if values == rows else pool.gather(RANDOM.integers(0, values, rows))
        return picks.scatter(np.flatnonzero(RANDOM.random(rows) >= filled), None)

    return pl.DataFrame({name: column(kind) for name, kind in columns.items()})


def long_rows(rows: int) -> Any:
    sentences = phrases(vocabulary("etaoinshrdlu", 20_000, 9), rows * 100, 40, " ").to_frame("s0")
    return sentences.group_by((pl.int_range(pl.len()) // 100).alias("b0"), maintain_order=True).agg(
        pl.col("s0").str.join(". ")
    )


def main(name: str, folder: Path) -> None:
    workload = BY_NAME[name]
    if name == "lineitem":
        for scale, place in (("0.33", folder), ("0.0033", folder / "small")):
            subprocess.run(["tpchgen-cli", "csv", "-s", scale, "--tables", name, "--output-dir", place], check=True)
        return
    makers = {
        "mixed": lambda: mixed(31),
        "scattered": lambda: mixed(5000),
        "doubles": lambda: pl.DataFrame({"day": days(980_000, 1000)} | doubles(40, 980_000)),
        "wide": lambda: pl.DataFrame(doubles(2000, 20_000)),
        "japanese": lambda: japanese(),
        "prices": lambda: drawn(workload.columns, 370_000, 50_000),
        "quotes": lambda: quotes(125_000),
        "few": lambda: drawn(workload.columns, 700_000, 100),
        "some": lambda: drawn(workload.columns, 700_000, 40_000),
        "distinct": lambda: drawn(workload.columns, 700_000, 700_000),
        "sparse": lambda: drawn(workload.columns, 1_000_000, 5000, filled=0.07).with_columns(id=pl.int_range(pl.len())),
        "short": lambda: drawn(workload.columns, 13_000_000, 1000),
        "long": lambda: long_rows(5000),
        "gzip": lambda: mixed(31, 830_000),
        "cp932": lambda: japanese(340_000),
        "zstd": lambda: mixed(31, 830_000),
    }
    rows = makers[name]()
    for part, place in ((rows, folder), (rows.head(len(rows) // 100), folder / "small")):
        text = part.write_csv(separator=workload.delimiter, datetime_format="%Y-%m-%d %H:%M:%S")
        content = text.encode(workload.encoding)
        workload.file(place).write_bytes(gzip.compress(content, 6) if workload.suffix.endswith(".gz") else content)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
