"""The step of pyproject.toml's build backend that compiles Layertap and bundles its libraries."""

import importlib
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BazelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("layertap: there is no editable install: leave out pip's -e")
        # Hatchling loads this file by its path, and not as part of a package.
        sys.path.insert(0, self.root)
        wheel = importlib.import_module("distribution.wheel")
        self.work = tempfile.TemporaryDirectory()
        package, share = Path(self.work.name, "layertap"), Path(self.work.name, "share")
        try:
            build_data["tag"] = wheel.fill(package, share)
        except (OSError, wheel.PackagingError) as error:
            sys.exit(f"layertap: {error}")
        build_data["pure_python"] = False
        build_data["force_include"][str(package)] = "layertap"
        build_data["shared_data"][str(share)] = "share"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.work.cleanup()
