"""Runs steps, each as a process of its own, until they are done or the time is up."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from tools.gpu.records import CANNOT_RUN, Output, read_output


@dataclass(frozen=True)
class Step:
    name: str
    command: Sequence[str | Path]
    # After this many seconds it counts as hung.
    limit: float
    # Earlier steps that must have passed.
    needs: Sequence[str] = ()
    # Whether it times nothing, and so may run beside other such steps.
    shares: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    # Why it cannot run here, if that is known beforehand.
    obstacle: str = ""
    # Words that mean failure in its output, whatever its exit status.
    fails_on: str = ""
    # A file that it writes, and that goes into the results.
    keeps: Path | None = None


class Verdict(Enum):
    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    HUNG = "hung"
    # The command's time ran out before or during the step.
    CUT = "cut"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Outcome:
    step: Step
    verdict: Verdict
    reason: str = ""
    seconds: float = 0
    output: Output = field(default_factory=Output)


class _Process:
    def __init__(self, step: Step, log: Path, environment: Mapping[str, str]) -> None:
        self.step = step
        self._log = log
        self._start = time.monotonic()
        with log.open("ab") as file:
            self._process = subprocess.Popen(
                step.command,
                env={**environment, **step.environment},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def poll(self, out_of_time: bool) -> Outcome | None:
        """Nothing while it may go on. Otherwise it has ended, with all that it started."""
        status = self._process.poll()
        seconds = time.monotonic() - self._start
        if status is None and seconds < self.step.limit and not out_of_time:
            return None
        self.kill()
        output = read_output(self._log)
        self._log.unlink()
        return Outcome(self.step, *self._judge(status, seconds, output), seconds, output)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        # A process that is stuck inside the driver may never end.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)

    def _judge(self, status: int | None, seconds: float, output: Output) -> tuple[Verdict, str]:
        last_line = output.log.rstrip().rpartition("\n")[2][:300]
        if status is None and seconds >= self.step.limit:
            return Verdict.HUNG, f"stopped at its limit of {self.step.limit:g} s"
        if status is None:
            return Verdict.CUT, "stopped when the time ran out"
        if status < 0:
            return Verdict.CRASHED, signal.strsignal(-status) or f"signal {-status}"
        if status == CANNOT_RUN:
            return Verdict.NOT_RUN, last_line
        if status != 0:
            return Verdict.FAILED, f"status {status}: {last_line}"
        if self.step.fails_on and self.step.fails_on in output.log:
            return Verdict.FAILED, self.step.fails_on
        return Verdict.PASSED, ""


def run_steps(
    steps: Sequence[Step],
    *,
    out_of_time: Callable[[], bool],
    lanes: int,
    work: Path,
    environment: Mapping[str, str],
    report: Callable[[Outcome], None],
) -> None:
    """Starts the steps in their order, at most `lanes` at once, and reports each as it ends."""
    waiting = list(steps)
    running: list[_Process] = []
    verdicts: dict[str, Verdict] = {}

    def has_room(step: Step) -> bool:
        others = [process.step for process in running]
        if any(other.name in step.needs for other in others):
            return False
        return not others or (len(others) < lanes and all(s.shares for s in [step, *others]))

    def start(step: Step) -> Outcome | None:
        if step.obstacle:
            return Outcome(step, Verdict.NOT_RUN, step.obstacle)
        if out_of_time():
            return Outcome(step, Verdict.CUT, "no time was left")
        for name in step.needs:
            if verdicts[name] is not Verdict.PASSED:
                return Outcome(step, Verdict.NOT_RUN, f"it needs the step '{name}'")
        try:
            running.append(_Process(step, work / f"{len(waiting)}.log", environment))
        except OSError as error:
            return Outcome(step, Verdict.FAILED, str(error))
        return None

    def settle(outcome: Outcome) -> None:
        verdicts[outcome.step.name] = outcome.verdict
        report(outcome)

    try:
        while waiting or running:
            if waiting and has_room(waiting[0]):
                if outcome := start(waiting.pop(0)):
                    settle(outcome)
                continue
            time.sleep(0.02)
            for process in list(running):
                if outcome := process.poll(out_of_time()):
                    running.remove(process)
                    settle(outcome)
    finally:
        for process in running:
            process.kill()
