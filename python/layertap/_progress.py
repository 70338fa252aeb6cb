"""A progress bar for a notebook, a terminal or a log."""

import contextlib
import math
import os
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeAlias

from . import _arguments

# The phase, how much of it is done, and its total, which is 0 while it is not known.
OnProgress: TypeAlias = Callable[[str, int, int], object]

_BAR_WIDTH = 24


class Display:
    """Shows nothing."""

    def show(self, phase: str, done: int, total: int) -> None:
        """Called about 20 times a second."""

    def make_room(self) -> None:
        """Called before a message is logged."""

    def close(self) -> None:
        pass


def display_for(progress: bool | OnProgress) -> Display:
    if callable(progress):
        return _Callback(progress)
    if not _arguments.flag("progress", progress):
        return Display()
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return _Notebook()
    if sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        return _Terminal()
    return _Log()


class _Callback(Display):
    def __init__(self, call: OnProgress) -> None:
        self._call = call
        self._last: tuple[str, int, int] | None = None

    def show(self, phase: str, done: int, total: int) -> None:
        if self._last != (phase, done, total):
            self._last = (phase, done, total)
            self._call(phase, done, total)


class _Meter(Display):
    """Works out the speed, and draws now and then. A phase that ends at once is never drawn."""

    def __init__(self) -> None:
        self._phase = ""
        self._start = self._next = 0.0
        self._first_done = 0

    def show(self, phase: str, done: int, total: int) -> None:
        now = time.monotonic()
        if phase != self._phase:
            self._phase, self._start, self._first_done = phase, now, done
            self._next = now + self._interval(0)
        if now < self._next:
            return
        seconds = now - self._start
        self._next = now + self._interval(seconds)
        figures = _describe(done, total, (done - self._first_done) / seconds)
        self._draw(phase, min(done / total, 1) if total else None, figures)

    def _interval(self, seconds: float) -> float:
        return 0.2

    def _draw(self, phase: str, part: float | None, figures: str) -> None:
        raise NotImplementedError


def _describe(done: int, total: int, rate: float) -> str:
    if not total:
        return f"{done:,}"
    text = f"{done:,}/{total:,} ({100 * done // total}%)"
    if rate <= 0:
        return text
    left = timedelta(seconds=math.ceil(max(total - done, 0) / rate))
    return f"{text}, {rate:,.{1 if rate < 100 else 0}f}/s, {left} left"


def _write(text: str) -> None:
    # Whoever read the log may go away, and the job should not.
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(text)
        sys.stderr.flush()


class _Log(_Meter):
    def _interval(self, seconds: float) -> float:
        # Lines grow rarer, so that the log of a long job stays short.
        return min(max(seconds / 4, 5), 60)

    def _draw(self, phase: str, part: float | None, figures: str) -> None:
        _write(f"layertap: {phase} {figures}\n")


class _Terminal(_Meter):
    _drawn = False

    def _draw(self, phase: str, part: float | None, figures: str) -> None:
        width = 79
        with contextlib.suppress(OSError, ValueError):
            width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        room = min(_BAR_WIDTH, width - len(phase) - len(figures) - 4)
        bar = "" if part is None or room < 8 else f"[{'#' * int(room * part):-<{room}}] "
        # A line that wraps could not be drawn over.
        _write("\r" + f"{phase} {bar}{figures}"[:width] + "\x1b[K")
        self._drawn = True

    def make_room(self) -> None:
        if self._drawn:
            _write("\r\x1b[K")
        self._drawn = False

    def close(self) -> None:
        self.make_room()


class _Notebook(_Meter):
    """One output that is updated in place. It is plain HTML, so it needs no widgets."""

    _handle: Any = None

    def _draw(self, phase: str, part: float | None, figures: str) -> None:
        value = "" if part is None else f' value="{part:.4f}"'
        self._publish(f"{phase} <progress{value}></progress> {figures}", f"{phase} {figures}")

    def close(self) -> None:
        if self._handle is not None:
            self._publish("", "")

    def _publish(self, html: str, text: str) -> None:
        from IPython.display import display

        forms = {"text/html": html, "text/plain": text}
        if self._handle is None:
            self._handle = display(forms, raw=True, display_id=True)
        else:
            self._handle.update(forms, raw=True)
