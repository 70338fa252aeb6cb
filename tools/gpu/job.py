"""The steps of `run job`, by their worth: a whole job, its peers, and the sanitizers."""

import os
import shutil
from collections.abc import Sequence

from tools.gpu.kit import MODELS, NO_GPU, ROOT, TESTS, Kit, switches
from tools.gpu.records import Record
from tools.gpu.runner import Step


def _sanitizers(kit: Kit) -> list[Step]:
    tool = shutil.which("compute-sanitizer", path=f"{os.getenv('PATH')}:/usr/local/cuda/bin")
    obstacle = kit.needs_a_card("sanitizer") or ("" if tool else "compute-sanitizer was not found")
    own_kernels = ["--kernel-name", "kns=layertap", TESTS, "--gtest_filter=*WholeVectors*"]
    # Between them, these run every own kernel in both widths.
    both_widths = "--gtest_filter=*WholeVectors*:*EachCaseMatchesTheReference/*"
    checks = {
        # The backend tries some calls that may fail, such as opening a path between two GPUs.
        "memcheck": ["--report-api-errors", "no", TESTS, both_widths],
        "racecheck": own_kernels,
        "synccheck": own_kernels,
    }
    return [
        Step(
            name,
            [str(tool), "--tool", name, "--error-exitcode", "1", *map(str, words)],
            200,
            shares=True,
            environment=switches("-tune"),
            obstacle=obstacle,
            fails_on=NO_GPU,
        )
        for name, words in checks.items()
    ]


def steps(kit: Kit) -> list[Step]:
    count, distinct = (24, 8) if kit.rehearse else (50_000, 256)
    inputs = {"folder": kit.memory / "photos", "tar": kit.memory / "photos.tar"}
    device = "cpu" if kit.rehearse else "cuda"
    both = ["models", "photos"]

    def extract(model: str, source: str, precision: str) -> Step:
        command = kit.script(
            "extract",
            model=kit.model(model),
            photos=inputs[source],
            precision=precision,
            count=count,
            distinct=distinct,
            to=kit.work / f"{model}-{source}-{precision}",
        )
        return Step(f"extract {model} {source} {precision}", command, 75, both)

    def loader(model: str) -> Step:
        command = kit.script(
            "torch_loader",
            model=kit.model(model),
            photos=inputs["folder"],
            device=device,
            batch=kit.batch,
            against=kit.work / f"{model}-folder-f16",
        )
        return Step(f"PyTorch loader {model}", command, 75, both)

    def kernels(model: str) -> list[Step]:
        sizes = {"batch": kit.batch, "seconds": kit.seconds}
        peer = kit.script("torch_speed", model=kit.model(model), device=device, **sizes)
        return [
            Step(f"speed {model}", kit.probe_model("speed", model, "f16"), 60, ["models"]),
            Step(f"PyTorch speed {model}", peer, 130, ["models"]),
        ]

    def waits(source: str) -> Step:
        folders = {"inputs": inputs[source], "to": kit.work / f"waits-{source}"}
        command = kit.probe("job", model=kit.model("resnet"), precision="f16", **folders)
        return Step(f"waits resnet {source}", command, 60, both)

    def nvjpeg(backend: str) -> Step:
        library = ROOT / "nvjpeg/libnvjpeg.so.13"
        command = kit.script("nvjpeg", library=library, backend=backend, photos=inputs["folder"])
        return Step(
            f"nvJPEG {backend}", command, 45, ["photos"], obstacle=kit.needs_a_card("nvJPEG")
        )

    photos = kit.script("photos", count=count, distinct=distinct, **inputs)
    return [
        kit.models_step(),
        Step("photos", photos, 120, shares=True),
        extract("resnet", "folder", "f16"),
        loader("resnet"),
        nvjpeg("hardware"),
        *kernels("resnet"),
        *kernels("vit"),
        extract("vit", "folder", "f16"),
        extract("resnet", "tar", "f16"),
        waits("folder"),
        waits("tar"),
        loader("vit"),
        nvjpeg("gpu_hybrid"),
        extract("resnet", "folder", "f32"),
        *_sanitizers(kit),
    ]


def conclude(records: Sequence[Record]) -> list[str]:
    passed = {r["step"] for r in records if r.get("verdict") == "passed"}
    rates = {(r["step"], r["what"]): r["per_second"] for r in records if r["kind"] == "rate"}
    lines = [f"{step}, {what}: {rate:.0f} images/s" for (step, what), rate in rates.items()]
    for model in MODELS:
        job, loader = f"extract {model} folder f16", f"PyTorch loader {model}"
        for ours, theirs in [
            ((f"speed {model}", "from the GPU"), (f"PyTorch speed {model}", "compiled")),
            ((f"speed {model}", "from the GPU"), (f"PyTorch speed {model}", "eager")),
            ((job, "whole process"), (loader, "whole process")),
            ((job, "whole process"), (loader, "loop alone")),
        ]:
            # A wrong result has no speed.
            if ours[0] in passed and ours in rates and theirs in rates:
                ratio = rates[ours] / rates[theirs]
                lines.append(f"{', '.join(ours)}: {ratio:.2f} times {', '.join(theirs)}")
    return lines
