"""Builds a target, and says which files it has."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlparse

from distribution.common import ROOT, run


def build(target: str, startup: Sequence[str] = (), flags: Sequence[str] = ()) -> dict[str, Path]:
    """The target's files, by their names in the workspace."""
    with tempfile.NamedTemporaryFile("r") as log:
        report = ["--show_result=0", f"--build_event_json_file={log.name}"]
        run(ROOT / "bazelw", *startup, "build", *report, *flags, target)
        events = [json.loads(line) for line in Path(log.name).read_text().splitlines()]
    return {
        file["name"]: Path(unquote(urlparse(file["uri"]).path))
        for event in events
        for file in event.get("namedSetOfFiles", {}).get("files", [])
    }
