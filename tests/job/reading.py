"""Reads a result's features with the library of its format."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from tests.job.harness import manifest, paths


def read_features(out="out"):
    """Each tap's array, from any format."""
    kind, taps = manifest(out)["file_format"], manifest(out)["taps"]
    if kind == "npy":
        return {tap["name"]: np.load(f"{out}/{tap['file']}") for tap in taps}
    if kind == "safetensors":
        return safetensors.numpy.load_file(f"{out}/features.safetensors")
    table = pq.read_table(f"{out}/features.parquet")
    assert table["path"].to_pylist() == paths(out)
    arrays = {}
    for tap in taps:
        column = table[tap["name"]].combine_chunks()
        assert pa.types.is_fixed_size_list(column.type)
        arrays[tap["name"]] = column.flatten().to_numpy().reshape(-1, *tap["shape"])
    return arrays
