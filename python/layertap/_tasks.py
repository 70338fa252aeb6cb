"""Following the library's long work: its messages, its progress, and Ctrl-C."""

import logging
from typing import Any

from . import _native
from ._progress import Display

logger = logging.getLogger("layertap")


def finish(task: _native.Task, display: Display | None = None) -> Any:
    """The task's result. Any exception, such as KeyboardInterrupt, first stops the task."""
    display = display or Display()
    try:
        ended = False
        while not ended:
            ended = task.wait()
            for is_warning, line in task.take_lines():
                display.make_room()
                logger.log(logging.WARNING if is_warning else logging.INFO, "%s", line)
            phase, done, total = task.progress()
            if phase:
                display.show(phase, done, total)
    finally:
        task.stop()
        display.close()
    return task.take_result()
