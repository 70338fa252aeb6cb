"""The conda environment of the build, from which every bundled library comes."""

import json
from dataclasses import dataclass
from pathlib import Path

from distribution.common import run


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    build: str
    # An SPDX expression.
    licence: str
    # Where conda unpacked it. Only that folder has the texts of its licences.
    unpacked: Path


class Environment:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.packages: dict[str, Package] = {}
        self._owners: dict[str, Package] = {}
        for file in sorted(prefix.glob("conda-meta/*.json")):
            record = json.loads(file.read_text())
            package = Package(
                record["name"],
                record["version"],
                record["build"],
                record.get("license") or "",
                Path(record.get("extracted_package_dir") or record["link"]["source"]),
            )
            self.packages[package.name] = package
            self._owners.update(dict.fromkeys(record["files"], package))

    def owner(self, file: Path) -> Package:
        return self._owners[str(file.resolve().relative_to(self.prefix.resolve()))]


def build_environment() -> Environment:
    """That of environment.yml, which is created if need be."""
    script = 'source tools/environment.sh && ensure_environment "$PWD/environment.yml"'
    return Environment(Path(run("bash", "-c", script).strip()))
