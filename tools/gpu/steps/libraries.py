"""Records where each library comes from while a ViT runs, and whether the wheel finds its own.

A machine with a CUDA toolkit has NVIDIA's libraries on the loader's path. That hides any which the
wheel does not reach in pip's folders, and which would be missing on a machine without a toolkit.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.gpu.kit import LAYERTAP, NVIDIA
from tools.gpu.records import cannot_run, record

# Those that pip installs. The driver's own are the system's.
_FROM_PIP = re.compile(r"lib(cublas|cudart|cudnn|nccl|nvJitLink|nvrtc)")


def loaded_libraries(trace: str) -> list[Path]:
    """From what the loader writes under LD_DEBUG=libs."""
    return sorted({Path(path).resolve() for path in re.findall(r"calling init: (.+)", trace)})


def strays(libraries: list[Path], pip_folder: Path) -> list[Path]:
    """NVIDIA's libraries that were found elsewhere than in pip's folder."""
    inside = {file.resolve() for file in pip_folder.glob("*/lib/*")}
    return [path for path in libraries if _FROM_PIP.match(path.name) and path not in inside]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    arguments = parser.parse_args()
    flags = ["--devices", "cuda:0", "--precision", "f16", "--batch-size", "2", "--seconds", "0.1"]
    with tempfile.TemporaryDirectory() as folder:
        tracing = {**os.environ, "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": f"{folder}/trace"}
        status = subprocess.run(
            [LAYERTAP, "bench", arguments.model, *flags], env=tracing
        ).returncode
        traces = [file.read_text(errors="replace") for file in Path(folder).iterdir()]
    libraries = loaded_libraries("".join(traces))
    record("libraries", paths=list(map(str, libraries)))
    if status != 0 or not libraries:
        sys.exit(f"layertap ended with status {status}, and loaded {len(libraries)} libraries")
    if not NVIDIA.is_dir():
        cannot_run(f"pip's NVIDIA packages are not installed, or cannot be linked as {NVIDIA}")
    if found := strays(libraries, NVIDIA):
        sys.exit("the wheel relies on the system for " + ", ".join(map(str, found)))
    if not any(path.name.startswith("libnvrtc-builtins") for path in libraries):
        sys.exit("libnvrtc-builtins was never loaded, so fused attention cannot have been compiled")


if __name__ == "__main__":
    main()
