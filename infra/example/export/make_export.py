"""Writes the made-up export beside this file, with the types that RDS uses."""

from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

columns = {
    "id": pa.array([1, 2, 3], pa.int32()),
    "store": pa.array([30, 41, None], pa.int16()),
    "name": ["Customer A", "Customer B", "顧客C"],
    "balance": pa.array([Decimal("10.5"), Decimal(0), Decimal("-3.25")], pa.decimal128(19, 4)),
    "updated_at": ["2023-12-31 23:59:59", "2024-03-05 10:00:00", "2024-03-06 11:00:00.5"],
}
pq.write_table(pa.table(columns), Path(__file__).with_name("part-00000.gz.parquet"), compression="gzip")
