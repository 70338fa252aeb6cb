"""Measures a job's peak memory for few and for many inputs, from a folder or from a table.

    tools/peer_python bench/job_memory.py bazel-bin/cli/layertap

The model is ResNet-18 at 32 px, which keeps the run to a few minutes, with a tap of 16 kB a row.
Each row of a table has a label and a caption of 200 bytes. `--inputs parquet` needs pyarrow.
"""

import argparse
import csv
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from PIL import Image

JOB = ["--devices=cpu", "--threads=2", "--quiet"]
PHOTO = Path(__file__).parent.parent / "examples/photos/coffee.jpg"


def make_photos(folder: Path, count: int) -> list[str]:
    """Fills `folder` with hard links, a thousand to a file. Returns their names."""
    names = [f"class_{i // 1000:04}/photo_{i:08}.jpg" for i in range(count)]
    for index, name in enumerate(names):
        path = folder / name
        if index % 1000 == 0:
            path.parent.mkdir(parents=True)
            Image.open(PHOTO).resize((64, 48)).save(path)
        else:
            os.link(folder / names[index - index % 1000], path)
    return names


def make_input(kind: str, photos: Path, names: list[str]) -> list[str]:
    """The arguments that give the photos to a job in this way."""
    if kind == "folder":
        return [str(photos)]
    header = ["image", "label", "caption"]
    rows = ((name, name[:10], name.ljust(200, ".")) for name in names)
    if kind == "csv":
        table = photos / "table.csv"
        with table.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(header)
            writer.writerows(rows)
    else:
        import pyarrow as pa
        import pyarrow.parquet as pq

        table = photos / "table.parquet"
        _, labels, captions = zip(*rows, strict=True)
        thousand = pa.array([(photos / names[0]).read_bytes()] * 1000)
        images = pa.chunked_array([thousand] * (len(names) // 1000 + 1))[: len(names)]
        pq.write_table(pa.table([images, labels, captions], header), table, use_dictionary=False)
    return [str(table), "--column=image"]


def peak_bytes(command: list[str]) -> int:
    # A child's peak starts at its parent's, so a small shell stands between.
    script = '"$@" & pid=$!; while grep -s VmHWM /proc/$pid/status; do sleep 0.01; done; wait $pid'
    output = subprocess.run(
        ["sh", "-c", script, "sh", *command], stdout=subprocess.PIPE, check=True
    )
    return int(output.stdout.split()[-2]) << 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layertap")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k")
    parser.add_argument("--format", default="npy")
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--image-size", default="32")
    parser.add_argument("--tap", default="layer1")
    parser.add_argument(
        "--inputs",
        nargs="+",
        choices=["folder", "csv", "parquet"],
        default=["folder"],
        help="the CSV table has paths, and the Parquet table has the photos' bytes",
    )
    arguments = parser.parse_args()
    job = [arguments.layertap, "extract", arguments.model, *JOB, "-t", arguments.tap]
    job += ["--image-size", arguments.image_size]
    print("| From | Inputs | Features written | Names | Peak memory |\n|---|---|---|---|---|")
    for count in arguments.counts:
        with tempfile.TemporaryDirectory() as scratch:
            photos, out = Path(scratch, "photos"), Path(scratch, "out")
            names = make_photos(photos, count)
            for kind in arguments.inputs:
                given = make_input(kind, photos, names)
                peak = peak_bytes([*job, *given, "-o", str(out), "--format", arguments.format])
                written = sum(file.stat().st_size for file in out.glob(f"*.{arguments.format}"))
                shutil.rmtree(out)
                sizes = (written, sum(map(len, names)), peak)
                cells = " | ".join(f"{size / 1e6:,.1f} MB" for size in sizes)
                print(f"| {kind} | {count:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
