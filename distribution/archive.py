"""Builds the relocatable archive for C++ and the command line, and prints its path."""

import argparse
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from distribution.bazel import build
from distribution.bundle import Binary, bundle
from distribution.common import ROOT, PackagingError, version, write
from distribution.completion import write_completions
from distribution.elf import read_elf
from distribution.environment import Environment, build_environment
from distribution.licences import write_licences

# What these include comes along.
PUBLIC_HEADERS = (
    "core/status_macros.h",
    "core/tensor.h",
    "core/tensor_map.h",
    "extract/extract.h",
    "extract/graft.h",
    "extract/pixels.h",
    "graph/builder.h",
    "graph/layers.h",
    "graph/model.h",
    "graph/model_file.h",
    "graph/sizes.h",
    "graph/summary.h",
    "graph/weights.h",
    "job/job.h",
    "models/checkpoint/checkpoint.h",
    "models/load.h",
    "parallel/executor.h",
    "stream/text_extractor.h",
)


def build_binaries(soname: str) -> list[Binary]:
    binaries = []
    for source in build("//distribution:archive_files").values():
        if source.name == "layertap":
            binaries.append(Binary(source, "bin/layertap"))
        elif source.name == "liblayertap.so":
            binaries.append(Binary(source, f"lib/{soname}", public=True, soname=soname))
        else:
            binaries.append(Binary(source, f"lib/{source.name}"))
    return binaries


def copy_headers(environment: Environment, include: Path) -> None:
    waiting = list(PUBLIC_HEADERS)
    while waiting:
        header = waiting.pop()
        if not (include / header).exists():
            text = (ROOT / header).read_text()
            write(include / header, text)
            waiting += re.findall(r'^#include "layertap/(.*)"', text, re.MULTILINE)
    # Out of the way of an Abseil that is installed under the same prefix.
    shutil.copytree(environment.prefix / "include/absl", include / "abseil/absl")


def write_build_files(lib: Path, soname: str, abseil: list[str]) -> None:
    values = {
        "VERSION": version(),
        "SONAME": soname,
        "ABSEIL": "\n  ".join(f"layertap/{name}" for name in abseil),
    }
    templates = ROOT / "distribution/templates"
    for template in templates.rglob("*.in"):
        text = re.sub(r"@(\w+)@", lambda match: values[match[1]], template.read_text())
        write(lib / template.relative_to(templates).with_suffix(""), text)


def fill(root: Path) -> None:
    environment = build_environment()
    soname = f"liblayertap.so.{version()}"
    libraries = sorted(environment.prefix.glob("lib/libabsl_*.so"))
    abseil = [read_elf(library).soname or library.name for library in libraries]
    # Their types cross the public interface, so a program and Layertap must use the same copies.
    shared = [*abseil, "libstdc++.so.6"]
    packages = bundle(build_binaries(soname), root, environment, shared).packages
    copy_headers(environment, root / "include/layertap")
    write_build_files(root / "lib", soname, abseil)
    write_completions(root / "bin/layertap", root / "share")
    write(root / "share/doc/layertap/LICENSE", (ROOT / "LICENSE").read_bytes())
    write_licences(packages, environment, root / "share/doc/layertap/third-party")


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def main() -> None:
    parser = argparse.ArgumentParser("distribution/build_archive", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist", help="default: dist")
    folder = parser.parse_args().folder.absolute()
    name = f"layertap-{version()}-linux-x86_64"
    archive = folder / f"{name}.tar.gz"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as work:
            fill(Path(work, name))
            with tarfile.open(Path(work, archive.name), "w:gz", compresslevel=6) as tar:
                tar.add(Path(work, name), name, filter=anonymous)
            Path(work, archive.name).replace(archive)
    except (OSError, PackagingError) as error:
        sys.exit(f"layertap: {error}")
    print(archive)


if __name__ == "__main__":
    main()
