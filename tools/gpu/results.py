"""The files that a command leaves. They are few and small, so that they are easy to fetch."""

import json
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from tools.gpu.records import Record
from tools.gpu.runner import Outcome, Step, Verdict

# Three commands in one folder leave 7 files of this size at most, and an eighth while they save.
FILE_BYTES = 8 << 20


def describe(outcome: Outcome) -> str:
    line = f"{outcome.verdict.value:8}{outcome.seconds:5.0f} s  {outcome.step.name}"
    return f"{line}: {outcome.reason}" if outcome.reason else line


def _line(record: Record) -> bytes:
    return json.dumps(record).encode() + b"\n"


class Results:
    """COMMAND.txt is for people, and COMMAND.jsonl for programs. Both are whole at any moment."""

    def __init__(
        self,
        folder: Path,
        command: str,
        title: str,
        steps: Sequence[Step],
        conclude: Callable[[Sequence[Record]], list[str]],
    ) -> None:
        self.outcomes: list[Outcome] = []
        self._folder = folder
        self._command = command
        self._title = title
        self._steps = steps
        self._conclude = conclude
        self._records: list[Record] = []
        self._verdict_lines = bytearray()
        self._record_lines = bytearray()
        self._logs = bytearray()
        folder.mkdir(parents=True, exist_ok=True)
        for step in steps:
            if step.keeps:
                (folder / step.keeps.name).unlink(missing_ok=True)
        self._save()

    def add(self, outcome: Outcome) -> None:
        step, output = outcome.step, outcome.output
        self.outcomes.append(outcome)
        dropped = output.dropped_records
        for record in output.records:
            self._records.append({"step": step.name, **record})
            line = _line(self._records[-1])
            # The rest of the file is for the verdicts.
            if len(self._record_lines) + len(line) <= FILE_BYTES * 7 // 8:
                self._record_lines += line
            else:
                dropped += 1
        verdict = {
            "step": step.name,
            "kind": "verdict",
            "verdict": outcome.verdict.value,
            "reason": outcome.reason,
            "seconds": round(outcome.seconds, 3),
            "dropped_records": dropped,
        }
        self._records.append(verdict)
        self._verdict_lines += _line(verdict)
        if output.log:
            command = shlex.join(map(str, step.command))
            self._logs += f"\n== {step.name}\n$ {command}\n{output.log}".encode(errors="replace")
        if step.keeps and step.keeps.is_file():
            self._write(step.keeps.name, step.keeps.read_bytes())
        self._save()

    def conclusions(self) -> list[str]:
        """The main figures, and a count of the verdicts."""
        counts = Counter(outcome.verdict for outcome in self.outcomes)
        total = ", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict)
        return [*self._conclude(self._records), f"{self._title}: {total}"]

    def _save(self) -> None:
        ended = {outcome.step.name for outcome in self.outcomes}
        lines = [self._title, *map(describe, self.outcomes)]
        lines += [f"{'pending':17}{step.name}" for step in self._steps if step.name not in ended]
        summary = "\n".join([*lines, "", *self.conclusions(), ""])
        self._write(f"{self._command}.txt", summary.encode(errors="replace") + self._logs)
        self._write(f"{self._command}.jsonl", bytes(self._verdict_lines + self._record_lines))

    def _write(self, name: str, content: bytes) -> None:
        if len(content) > FILE_BYTES:
            note = b"\n[the rest is left out]\n"
            content = content[: FILE_BYTES - len(note)] + note
        draft = self._folder / f"{name}.part"
        draft.write_bytes(content)
        draft.replace(self._folder / name)
