"""Builds the archive of the hardware check. Run it through tools/gpu_check."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from distribution.bazel import build
from distribution.common import ROOT, PackagingError, run, write
from distribution.environment import Environment
from distribution.wheel import lay_out

NAME = "layertap-gpu-check"
MAX_BYTES = 50_000_000
# gzip would be too large, and a higher preset takes minutes. The programs share much of their code,
# which the large dictionary finds.
COMPRESS = "xz --threads=0 --x86 --lzma2=preset=1,dict=32MiB"


def fill(root: Path, nvjpeg: Environment) -> None:
    lay_out(build("//tests/cuda/rehearsal:archive_files"), root / "site/layertap")
    sources = [*ROOT.glob("tools/gpu/**/*.py"), *ROOT.glob("examples/photos/*"), ROOT / "LICENSE"]
    for source in sources:
        write(root / source.relative_to(ROOT), source.read_bytes())
    # Without it, any installed package of that name would win.
    write(root / "tools/__init__.py", "")
    (root / "tools/gpu/run.py").rename(root / "run")
    (root / "run").chmod(0o755)
    write(root / "README.md", (ROOT / "docs/gpu-check.md").read_bytes())
    commit = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True
    )
    write(root / "COMMIT", commit.stdout or b"unknown\n")

    shutil.copytree(nvjpeg.packages["libnvjpeg"].unpacked / "info/licenses", root / "nvjpeg")
    shutil.copy(nvjpeg.prefix / "lib/libnvjpeg.so.13", root / "nvjpeg")


def main() -> None:
    parser = argparse.ArgumentParser("tools/gpu_check", description=__doc__)
    parser.add_argument("archive", nargs="?", type=Path, default=Path(f"{NAME}.tar.xz"))
    parser.add_argument("--nvjpeg", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    archive = arguments.archive.resolve()
    try:
        with tempfile.TemporaryDirectory() as work:
            fill(Path(work, NAME), Environment(arguments.nvjpeg))
            packed = Path(work, "archive")
            run("tar", "-C", work, "--sort=name", "-I", COMPRESS, "-cf", packed, NAME)
            if (size := packed.stat().st_size) >= MAX_BYTES:
                raise PackagingError(
                    f"the archive would have {size} bytes, and must be under 50 MB"
                )
            shutil.move(packed, archive)
    except (OSError, PackagingError) as error:
        sys.exit(f"tools/gpu_check: {error}")
    print(f"{archive} ({size / 1e6:.1f} MB). On the GPU machine:")
    print(f"  tar xf {archive.name} && {NAME}/run check --out results")


if __name__ == "__main__":
    main()
