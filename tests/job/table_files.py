"""Writes tables as other programs do."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def write_table(name, rows):
    """Writes dicts in the format that the name says. Parquet gets row groups of two."""
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name, row_group_size=2)
    elif name.endswith(".jsonl"):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with open(name, "w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter="\t" if ".tsv" in name else ",")
            writer.writeheader()
            writer.writerows(rows)
