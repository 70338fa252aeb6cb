"""Layertap's speed beside the fastest peer's, as a chart."""

import statistics
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure


def draw(ratios: dict[str, list[float]], title: str, path: Path) -> None:
    """A bar for each row's median, with a line for its range."""
    figure = Figure(figsize=(7, 0.28 * len(ratios) + 0.8), layout="constrained")
    panel = figure.subplots()
    panel.set_title(title, fontsize="medium", loc="left")
    for name, figures in ratios.items():
        median = statistics.median(figures)
        spread = [[median - min(figures)], [max(figures) - median]]
        colour = "#8250df" if name.endswith("int8") else "#1f6feb"
        bar = panel.barh(name, median, xerr=spread, color=colour, ecolor="#424a53")
        panel.bar_label(bar, fmt="%.2f×", padding=3)
    panel.axvline(1, color="#424a53", linewidth=1, linestyle="--")
    panel.set_xticks([1], ["The fastest peer"])
    panel.margins(x=0.12, y=0.02)
    panel.tick_params(length=0)
    panel.spines[["top", "right", "bottom"]].set_visible(False)
    panel.invert_yaxis()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "layertap"}):
        figure.savefig(path, metadata={"Date": None})
