"""One row of a table: the engines on one model, each checked against Layertap's f32."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

OURS = "Layertap"
OUR_F32 = "Layertap in f32"


@dataclass
class Contest:
    # By engine, and then by setting: a function that measures rows a second.
    timers: dict[str, dict[str, Callable[[], float]]] = field(default_factory=dict)
    # In int8, by engine: the cosines to f32 of the pooled rows, and of single patches or tokens.
    cosines: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def enter(self, engine: str, setting: str, timer: Callable[[], float]) -> None:
        self.timers.setdefault(engine, {})[setting] = timer
