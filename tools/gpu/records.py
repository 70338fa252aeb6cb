"""How a step tells what it found: lines of JSON among its output, so that a crash loses none."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

Record = dict[str, Any]

# probe/record.cc writes the same.
MARK = "record: "
# The exit status of a step that finds it cannot run here. Its last line says why.
CANNOT_RUN = 77

# What is kept of one step.
LOG_BYTES = 128 << 10
RECORD_BYTES = 2 << 20


def record(kind: str, **fields: object) -> None:
    sys.stdout.write(f"{MARK}{json.dumps({'kind': kind, **fields})}\n")
    sys.stdout.flush()


def cannot_run(reason: str) -> NoReturn:
    print(reason, flush=True)
    sys.exit(CANNOT_RUN)


@dataclass
class Output:
    # All but the records. Of a long log, the start and the end.
    log: str = ""
    records: list[Record] = field(default_factory=list)
    dropped_records: int = 0


def _parse(line: bytes) -> Record | None:
    if not line.startswith(MARK.encode()):
        return None
    try:
        # JSON has no NaN, so it becomes text.
        return dict(json.loads(line[len(MARK) :], parse_constant=str))
    except (TypeError, ValueError):
        return None


def read_output(path: Path) -> Output:
    """Takes little time and memory even if the step printed without end."""
    output = Output()
    log = bytearray()
    room = RECORD_BYTES
    with path.open("rb") as file:
        for line in file.read(8 * RECORD_BYTES).splitlines(keepends=True):
            if (found := _parse(line)) is None:
                log += line
            elif (room := room - len(line)) >= 0:
                output.records.append(found)
            else:
                output.dropped_records += 1
        file.seek(max(file.tell(), path.stat().st_size - LOG_BYTES))
        log += file.read(LOG_BYTES)
    if len(log) > LOG_BYTES:
        log[LOG_BYTES // 2 : -LOG_BYTES // 2] = b"\n[the middle is left out]\n"
    output.log = log.decode(errors="replace")
    return output
