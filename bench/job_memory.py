"""Measures a job's peak memory for 10,000 and for 100,000 inputs.

    tools/peer_python bench/job_memory.py bazel-bin/cli/layertap

The model is ResNet-18 at 32 px, which keeps the run to a few minutes, with a tap of 16 kB a row.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from PIL import Image

JOB = ["--image-size=32", "-t", "layer1", "--devices=cpu", "--threads=2", "--quiet"]
PHOTO = Path(__file__).parent.parent / "examples/photos/coffee.jpg"


def make_photos(folder: Path, count: int) -> int:
    """Fills `folder` with hard links, a thousand to a file. Returns the bytes of their names."""
    names = [f"class_{i // 1000:04}/photo_{i:08}.jpg" for i in range(count)]
    for index, name in enumerate(names):
        path = folder / name
        if index % 1000 == 0:
            path.parent.mkdir(parents=True)
            Image.open(PHOTO).resize((64, 48)).save(path)
        else:
            os.link(folder / names[index - index % 1000], path)
    return sum(map(len, names))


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
    arguments = parser.parse_args()
    print("| Inputs | Features written | Names | Peak memory |\n|---|---|---|---|")
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as scratch:
            photos, out = Path(scratch, "photos"), Path(scratch, "out")
            names = make_photos(photos, count)
            command = [arguments.layertap, "extract", arguments.model, str(photos), "-o", str(out)]
            peak = peak_bytes([*command, *JOB, "--format", arguments.format])
            written = sum(file.stat().st_size for file in out.glob(f"*.{arguments.format}"))
        sizes = " | ".join(f"{size / 1e6:,.1f} MB" for size in (written, names, peak))
        print(f"| {count:,} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
