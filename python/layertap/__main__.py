"""The `layertap` command, and `python -m layertap`."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    """Replaces this process with the program that the package ships."""
    program = Path(__file__).parent / "bin" / "layertap"
    # Python ignores these, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execv(program, ["layertap", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"layertap: cannot run {program}: {error.strerror}")


if __name__ == "__main__":
    main()
