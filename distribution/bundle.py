"""Copies binaries, with the libraries that they need, into a folder that works anywhere.

A bundled library must not meet the user's own build of it in one process. A new soname alone does
not ensure that: the loader binds a symbol to the first library in the global scope that has it, and
it merges C++'s unique symbols even between libraries that were loaded locally. So a private library
gets a new soname, and its symbols get a suffix.
"""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from distribution.common import PackagingError, run, write
from distribution.elf import Elf, read_elf
from distribution.environment import Environment, Package

# Where the libraries go, below the bundle's root.
LIBRARIES = "lib/layertap"
SUFFIX = ".layertap"

# A process can have only one of each: libgcc_s unwinds every thread's stack.
_SYSTEM = re.compile(r"(ld-linux-x86-64|lib(c|dl|gcc_s|m|pthread|resolv|rt|util))\.so\.\d")
# They take gigabytes, and are not free software.
_NVIDIA = re.compile(r"lib(cublasLt|cudart|cudnn)\.so\.\d+")
_FOUND_BY_NAME = re.compile(r"PyInit_\w+|Layertap[A-Za-z]+V\d+")


@dataclass(frozen=True)
class Binary:
    """One of Layertap's own files."""

    source: Path
    # Below the bundle's root.
    place: str
    # Whether the symbols that it defines are for others to see.
    public: bool = False
    soname: str | None = None
    # More folders to search for libraries, from the bundle's root.
    search: Sequence[str] = ()


@dataclass(frozen=True)
class Bundle:
    packages: set[Package]
    # Such as GLIBC_2.34 and GCC_12.0.0.
    system_versions: set[str]


def _closure(names: Iterable[str], environment: Environment) -> dict[str, Elf]:
    """The libraries of these names and all that they need, by soname."""
    found: dict[str, Elf] = {}
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name in found or _SYSTEM.fullmatch(name) or _NVIDIA.fullmatch(name):
            continue
        path = environment.prefix / "lib" / name
        if not path.exists():
            raise PackagingError(f"{name} is needed, but is not in {path.parent}")
        found[name] = read_elf(path)
        waiting += found[name].needed
    return found


def _private_soname(path: Path, shared: Sequence[str]) -> str:
    # The same library refers to other symbols when other libraries are shared.
    digest = hashlib.sha256(path.read_bytes() + "".join(shared).encode()).hexdigest()
    return path.name.replace(".so", f"-{digest[:8]}.so", 1)


def _install(
    binary: Binary,
    elf: Elf,
    root: Path,
    environment: Environment,
    sonames: dict[str, str],
    hidden: set[str],
) -> None:
    target = root / binary.place
    # Conda writes its prefix into libraries. OpenSSL would read its configuration from there, on
    # machines where that folder is somebody else's.
    prefix = os.fsencode(environment.prefix)
    write(target, binary.source.read_bytes().replace(prefix, b"/dev/null".ljust(len(prefix), b"/")))
    target.chmod(0o755)
    run("strip", "--strip-unneeded", target)

    patchelf = environment.prefix / "bin/patchelf"
    folders = [os.path.relpath(root / f, target.parent) for f in (LIBRARIES, *binary.search)]
    # Unlike a runpath, an rpath comes before LD_LIBRARY_PATH, which may hold an older libstdc++.
    options = ["--force-rpath", "--set-rpath", ":".join(f"$ORIGIN/{f}" for f in folders)]
    if binary.soname:
        options += ["--set-soname", binary.soname]
    for name in elf.needed:
        if name in sonames:
            options += ["--replace-needed", name, sonames[name]]
    run(patchelf, *options, target)
    if names := sorted((elf.defined | elf.undefined) & hidden):
        with tempfile.NamedTemporaryFile("w") as table:
            table.writelines(f"{name} {name}{SUFFIX}\n" for name in names)
            table.flush()
            run(patchelf, "--rename-dynamic-symbols", table.name, target)


def bundle(
    binaries: Sequence[Binary], root: Path, environment: Environment, shared: Sequence[str] = ()
) -> Bundle:
    """Fills `root`. The libraries whose sonames are in `shared` keep their names and symbols."""
    files = [(binary, read_elf(binary.source)) for binary in binaries]
    needed = [name for _, elf in files for name in elf.needed]
    packages = {environment.packages["ca-certificates"]}
    sonames = {}
    for name, elf in sorted(_closure([*needed, *shared], environment).items()):
        source = environment.prefix / "lib" / name
        package = environment.owner(source)
        packages.add(package)
        soname = None
        if name not in shared:
            soname = sonames[name] = _private_soname(source, shared)
        # The LGPL lets users put in their own build of a library, so its symbols have to stay.
        public = name in shared or "LGPL" in package.licence
        files.append((Binary(source, f"{LIBRARIES}/{soname or name}", public, soname), elf))

    # What only a program defines is the C runtime's, such as _IO_stdin_used.
    private = [elf for binary, elf in files if not binary.public and ".so" in binary.place]
    hidden = {name for elf in private for name in elf.defined}
    hidden = {name for name in hidden if not _FOUND_BY_NAME.fullmatch(name)}
    for binary, elf in files:
        hidden -= elf.from_system
        if binary.public:
            hidden -= elf.defined
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        copies = [pool.submit(_install, b, e, root, environment, sonames, hidden) for b, e in files]
        for copy in copies:
            copy.result()
    write(root / LIBRARIES / "cacert.pem", (environment.prefix / "ssl/cacert.pem").read_bytes())
    return Bundle(packages, {version for _, elf in files for version in elf.system_versions})
