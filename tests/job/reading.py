"""Reads a result's features with the library of its format."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from tests.job.harness import manifest, paths


def rows_of(values, offsets, shapes):
    assert values.ndim == 1 and offsets.dtype == shapes.dtype == np.int64
    assert offsets[0] == 0 and offsets[-1] == len(values) and len(offsets) == len(shapes) + 1
    return [values[offsets[i] : offsets[i + 1]].reshape(shape) for i, shape in enumerate(shapes)]


def read_features(out="out"):
    """Each tap's array, from any format. A tap whose shape varies is a list of arrays."""
    kind, taps = manifest(out)["file_format"], manifest(out)["taps"]
    varying = [tap for tap in taps if None in tap["shape"]]
    if kind == "npy":
        arrays = {tap["name"]: np.load(f"{out}/{tap['file']}") for tap in taps}
        for tap in varying:
            index = [np.load(f"{out}/{tap[file]}") for file in ["offsets_file", "shapes_file"]]
            arrays[tap["name"]] = rows_of(arrays[tap["name"]], *index)
        return arrays
    if kind == "safetensors":
        arrays = safetensors.numpy.load_file(f"{out}/features.safetensors")
        for name in [tap["name"] for tap in varying]:
            index = [arrays.pop(name + ending) for ending in [".offsets", ".shapes"]]
            arrays[name] = rows_of(arrays[name], *index)
        return arrays
    table = pq.read_table(f"{out}/features.parquet")
    assert table["path"].to_pylist() == paths(out)
    arrays = {}
    for tap in taps:
        column = table[tap["name"]].combine_chunks()
        values = column.flatten().to_numpy()
        if tap in varying:
            shapes = np.array(table[tap["name"] + ".shape"].to_pylist())
            arrays[tap["name"]] = rows_of(values, column.offsets.to_numpy(), shapes)
        else:
            assert pa.types.is_fixed_size_list(column.type)
            arrays[tap["name"]] = values.reshape(-1, *tap["shape"])
    return arrays
