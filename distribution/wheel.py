"""Lays out the wheel's content for the interpreter that runs this."""

import platform
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from distribution.bazel import build
from distribution.bundle import Binary, Bundle, bundle
from distribution.common import PackagingError, write
from distribution.completion import write_completions
from distribution.elf import read_elf
from distribution.environment import build_environment
from distribution.licences import write_licences

# Where pip puts NVIDIA's libraries, as it does for PyTorch, from the package's folder.
_NVIDIA = ("../nvidia/cu13/lib", "../nvidia/cudnn/lib", "../nvidia/nccl/lib")
# For versions of libgcc_s, the oldest glibc whose manylinux policy promises them.
_GLIBC_WITH_LIBGCC = {7: 27, 12: 35, 14: 39}


def platform_tag(system_versions: Iterable[str]) -> str:
    """The oldest manylinux that has these symbol versions of glibc and libgcc_s."""
    minor = 17
    for version in system_versions:
        library, _, number = version.partition("_")
        parts = [int(part) for part in number.split(".") if part.isdigit()]
        if version == "GLIBC_ABI_DT_RELR":
            minor = max(minor, 36)
        elif not parts or (library == "GCC" and parts[0] > max(_GLIBC_WITH_LIBGCC)):
            return "linux_x86_64"
        elif library == "GLIBC":
            minor = max(minor, parts[1])
        elif parts[0] > 4:
            minor = max(minor, min(v for gcc, v in _GLIBC_WITH_LIBGCC.items() if gcc >= parts[0]))
    return f"manylinux_2_{minor}_x86_64"


def lay_out(files: Mapping[str, Path], package: Path) -> Bundle:
    """Writes the package's folder from Bazel's outputs, by their names in the workspace."""
    environment = build_environment()
    binaries = []
    for name, source in files.items():
        inside = name.removeprefix("python/layertap/")
        if inside == name:
            folder = "lib" if name.endswith(".so") else "bin"
            uses_cuda = any(each.startswith("libcudart") for each in read_elf(source).needed)
            search = _NVIDIA if uses_cuda else ()
            binaries.append(Binary(source, f"{folder}/{source.name}", search=search))
        elif name.endswith(".so"):
            binaries.append(Binary(source, inside))
        else:
            write(package / inside, source.read_bytes())
    bundled = bundle(binaries, package, environment)
    compiled_in = [environment.packages[name] for name in ("dlpack", "nanobind")]
    write_licences([*bundled.packages, *compiled_in], environment, package / "third-party")
    return bundled


def fill(package: Path, share: Path) -> str:
    """Writes the package's folder and the prefix's `share` folder, and returns the wheel's tag."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise PackagingError(f"Layertap builds on x86-64 Linux only, not {platform.platform()}")
    # Pip builds in folders that it then deletes, so no server or output base may stay behind. The
    # disk cache still has the object files of earlier builds.
    with tempfile.TemporaryDirectory() as outputs:
        files = build(
            "//distribution:wheel_files",
            startup=["--batch", f"--output_base={outputs}"],
            flags=[
                "--experimental_convenience_symlinks=ignore",
                f"--repo_env=LAYERTAP_PYTHON={sys.executable}",
            ],
        )
        bundled = lay_out(files, package)
    write_completions(package / "bin/layertap", share)
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    return f"{python}-{python}{sys.abiflags}-{platform_tag(bundled.system_versions)}"
