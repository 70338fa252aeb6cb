"""What a program or shared library defines and needs, as binutils tell it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from distribution.common import run


@dataclass(frozen=True)
class Elf:
    soname: str | None
    needed: list[str]
    # The names of dynamic symbols.
    defined: set[str]
    undefined: set[str]
    # Those that it takes from glibc or libgcc_s, and the versions that it asks of these two.
    from_system: set[str]
    system_versions: set[str]


def read_elf(path: Path) -> Elf:
    plain = os.environ | {"LC_ALL": "C"}
    headers = run("readelf", "--wide", "--dynamic", "--version-info", path, env=plain)
    sonames = re.findall(r"\(SONAME\).*\[(.*)\]", headers)
    elf = Elf(
        soname=sonames[0] if sonames else None,
        needed=re.findall(r"\(NEEDED\).*\[(.*)\]", headers),
        defined=set(),
        undefined=set(),
        from_system=set(),
        system_versions=set(re.findall(r"Name: ((?:GLIBC|GCC)_\S+) +Flags", headers)),
    )
    for line in run("nm", "--dynamic", "--with-symbol-versions", "-P", path).splitlines():
        symbol, kind = line.split()[:2]
        name, _, version = symbol.partition("@")
        if version in elf.system_versions:
            elf.from_system.add(name)
        elif kind in "Uvw":
            elf.undefined.add(name)
        # The absolute symbols are the names of versions.
        elif kind != "A":
            elf.defined.add(name)
    return elf
