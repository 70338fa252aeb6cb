"""What the three commands make their steps from: the archive's programs, folders and sizes."""

import contextlib
import importlib.util
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from tools.gpu.runner import Step

# The unpacked archive.
ROOT = Path(__file__).resolve().parents[2]
# Laid out as pip installs the wheel. The check's own programs are beside the command.
PACKAGE = ROOT / "site/layertap"
LAYERTAP = PACKAGE / "bin/layertap"
TESTS = PACKAGE / "bin/hardware_test"
# Where the wheel's libraries look for NVIDIA's.
NVIDIA = ROOT / "site/nvidia"

MODELS = ("resnet", "vit")
# What the doctor and the tests say when they have checked nothing.
NO_GPU = "no GPU is usable"


def switches(changes: str) -> dict[str, str]:
    """The variable that changes the backend's switches: see docs/gpu.md."""
    return {"LAYERTAP_CUDA_SWITCHES": changes} if changes else {}


def link_nvidia_packages() -> None:
    """Puts pip's NVIDIA libraries beside the package, as they are beside an installed wheel.

    No search path is set, so a library that the wheel would not find is not found here either.
    """
    packages = importlib.util.find_spec("nvidia")
    places = map(Path, packages.submodule_search_locations or []) if packages else []
    for place in places:
        if (place / "cudnn").is_dir():
            # In a folder that cannot be written, the step `libraries` reports the lack.
            with contextlib.suppress(OSError):
                NVIDIA.unlink(missing_ok=True)
                NVIDIA.symlink_to(place.resolve())
            return


@dataclass(frozen=True)
class Kit:
    rehearse: bool
    # Deleted when the command ends. `memory` is not on a disk, if there is room for that.
    work: Path
    memory: Path
    weights: Path | None

    @property
    def batch(self) -> int:
        return 4 if self.rehearse else 128

    @property
    def seconds(self) -> float:
        """How long a rate is measured for."""
        return 0.02 if self.rehearse else 2

    def environment(self) -> dict[str, str]:
        variables = {
            "PYTHONPATH": f"{ROOT}:{PACKAGE.parent}",
            "PYTHONUNBUFFERED": "1",
            "PYTHONSAFEPATH": "1",
            "HF_HUB_OFFLINE": "1",
            "TORCHINDUCTOR_CACHE_DIR": str(self.work / "inductor"),
            **self.caches("shared"),
        }
        if self.rehearse:
            variables["LAYERTAP_CUDA_LIBRARY"] = str(PACKAGE / "lib/libsimulated_cuda.so")
        return {**os.environ, **variables}

    def caches(self, name: str) -> dict[str, str]:
        """Variables for caches that are empty until a step with the same `name` fills them."""
        folder = self.work / "caches" / name
        return {
            "LAYERTAP_CUDA_CACHE": str(folder / "layertap"),
            "CUDA_CACHE_PATH": str(folder / "driver"),
        }

    def needs_a_card(self, what: str) -> str:
        """A step's obstacle."""
        return f"the simulation has no {what}" if self.rehearse else ""

    def model(self, name: str) -> Path:
        return self.work / "models" / name

    def models_step(self) -> Step:
        folders = {"to": self.work / "models", "weights": self.weights}
        return Step("models", self.script("models", tiny=self.rehearse, **folders), 90, shares=True)

    def script(self, name: str, **options: object) -> list[str]:
        """The command of a module in steps/."""
        command = [sys.executable, "-m", f"tools.gpu.steps.{name}"]
        for key, value in options.items():
            if value is not None and value is not False:
                command.append(f"--{key}" if value is True else f"--{key}={value}")
        return command

    def probe(self, name: str, **options: object) -> list[str]:
        """The command of a probe in probe/."""
        program = PACKAGE / ("bin/simulated_probe" if self.rehearse else "bin/probe")
        return [str(program), name, *(f"{key}={value}" for key, value in options.items())]

    def probe_model(self, name: str, model: str, precision: str, **options: object) -> list[str]:
        usual = {
            "model": self.model(model),
            "pixels": self.model(model).with_suffix(".pixels"),
            "precision": precision,
            "batch": self.batch,
            "seconds": self.seconds,
        }
        return self.probe(name, **{**usual, **options})
