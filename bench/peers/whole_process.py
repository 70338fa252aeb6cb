"""From photos to features, start-up included, against plain_script.py."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from bench.peers import files, measure
from bench.peers.ours import LAYERTAP, ROOT

MODEL = "timm/resnet50.a1_in1k"


def make_photos(count: int, width: int, height: int, path: str) -> None:
    """Distinct JPEGs, cut from the example photos. Large ones get a camera's grain."""
    folder = Path(path)
    folder.mkdir()
    names = ("astronaut.jpg", "cat.png", "coffee.jpg", "rocket.jpg")
    sources = [Image.open(ROOT / "examples/photos" / name).convert("RGB") for name in names]
    sources = [x.resize((width + 140, height + 105), Image.Resampling.LANCZOS) for x in sources]
    if width > 1000:
        grain = np.random.default_rng(0).normal(0, 4, (height + 105, width + 140, 1))
        sources = [Image.fromarray((x + grain).clip(0, 255).astype(np.uint8)) for x in sources]
    for index in range(count):
        left, top = index % 139, index % 103
        photo = sources[index % 4].crop((left, top, left + width, top + height))
        photo.save(folder / f"{index:04}.jpg", quality=90)


def photos(count: int, width: int, height: int) -> str:
    return files.made(f"{count}-of-{width}x{height}", partial(make_photos, count, width, height))


def run(command: list[str], peaks: list[float]) -> float:
    """The seconds that the command takes. Its peak memory, in MB, is added to `peaks`."""
    # A child's peak starts at its parent's size, so a small Python stands between.
    report = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    report += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-S", "-c", report, *command])
    peaks.append(int(output.split()[-1]) / 1000)
    return time.perf_counter() - start


def compare(work: Path, rounds: int, threads: int, has_bf16: bool) -> None:
    script = [sys.executable, str(Path(__file__).with_name("plain_script.py"))]
    ours = [LAYERTAP, "extract", MODEL, "-q", "--overwrite", "--devices=cpu"]
    folders = {
        "500 photos": photos(500, 500, 375),
        "100 of 12 megapixels": photos(100, 4000, 3000),
        "One photo": photos(1, 500, 375),
    }
    subprocess.run([*script, folders["One photo"], f"{work}/theirs.npy"], check=True)
    precisions = ["f32", "bf16"] if has_bf16 else ["f32"]
    os.environ["HF_HUB_OFFLINE"] = "1"

    measure.print_heading("ResNet-50, whole process", "Layertap", "timm + Pillow", "Ratio")
    for title, folder in folders.items():
        job = [*ours, folder, "--tap=out=@embedding", f"--threads={threads}"]
        commands = {p: [*job, f"--precision={p}", f"--output={work}/{p}"] for p in precisions}
        if "megapixels" in title:
            commands["f32, --jpeg-draft"] = [*job, "--jpeg-draft", f"--output={work}/draft"]
        variants = list(commands)
        commands["script"] = [*script, folder, f"{work}/theirs.npy"]
        peaks: dict[str, list[float]] = {name: [] for name in commands}
        contenders: dict[str, Callable[[], float]] = {
            name: partial(run, commands[name], peaks[name]) for name in commands
        }
        seconds = measure.interleave(contenders, rounds)
        expected = [np.load(work / "theirs.npy")]
        measure.check_agreement("The script", expected, [np.load(work / "f32/out.npy")])
        if has_bf16:
            measure.check_directions("Layertap", expected, [np.load(work / "bf16/out.npy")], 0.999)
        for name in variants:
            print_pair(f"{title}, {name}, seconds", seconds[name], seconds["script"])
            print_pair(f"{title}, {name}, peak MB", peaks[name], peaks["script"])

    # Only the script's loop is timed, while Layertap's time has its start-up too.
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    loop = [*one_core, *script, folders["500 photos"], "--preprocess-only"]
    pixels = [
        *one_core,
        *ours,
        folders["500 photos"],
        "--tap=images:mean",
        f"--output={work}/pixels",
    ]
    contenders = {
        "ours": partial(run, pixels, []),
        "theirs": lambda: float(subprocess.check_output(loop)),
    }
    seconds = measure.interleave(contenders, rounds)
    print_pair("Decode and preprocess 500 on one core, seconds", *seconds.values())


def print_pair(title: str, ours: list[float], theirs: list[float]) -> None:
    measure.print_row(
        title, measure.spread(ours), measure.spread(theirs), measure.ratio(theirs, ours)
    )
