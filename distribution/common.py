"""What every step of packaging needs: the checkout, its version, and running tools."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


class PackagingError(Exception):
    """A failure whose message says all that the user needs."""


def version() -> str:
    return re.findall(r'kVersion = "(.*)"', (ROOT / "core/version.h").read_text())[0]


def run(*command: str | Path, env: dict[str, str] | None = None) -> str:
    """Returns what the command prints. Its messages go to the user."""
    try:
        return subprocess.run(
            command, check=True, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True
        ).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise PackagingError(str(error)) from None


def write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
