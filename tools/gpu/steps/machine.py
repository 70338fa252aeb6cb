"""The processor, the memory, the disks and the versions of the Python packages that matter."""

import importlib.metadata
import os
import platform
import subprocess

from tools.gpu.kit import LAYERTAP, ROOT
from tools.gpu.records import record

PACKAGES = ("nvidia", "torch", "triton", "timm", "pillow", "numpy")


def main() -> None:
    record(
        "machine",
        commit=(ROOT / "COMMIT").read_text().strip(),
        system=platform.platform(),
        python=platform.python_version(),
        cores=len(os.sched_getaffinity(0)),
        library_path=os.getenv("LD_LIBRARY_PATH", ""),
        packages={
            package.name: package.version
            for package in importlib.metadata.distributions()
            if package.name.lower().startswith(PACKAGES)
        },
    )
    for command in [str(LAYERTAP), "--version"], ["lscpu"], ["head", "/proc/meminfo"], ["df", "-h"]:
        subprocess.run(command, check=command[0] != "df")


if __name__ == "__main__":
    main()
