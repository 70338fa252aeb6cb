"""The throughput table as a chart."""

import statistics
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure


def draw(table: dict[str, dict[str, list[float]]], title: str, path: Path) -> None:
    """One panel for each model, with a bar for each engine's median and a line for its range."""
    figure = Figure(figsize=(3 * len(table) + 1, 2.4), layout="constrained")
    figure.suptitle(title, fontsize="medium")
    panels = figure.subplots(1, len(table), sharey=True, squeeze=False)[0]
    for panel, (model, rates) in zip(panels, table.items(), strict=True):
        for engine, figures in rates.items():
            median = statistics.median(figures)
            spread = [[median - min(figures)], [max(figures) - median]]
            colour = "#1f6feb" if engine == "Layertap" else "#afb8c1"
            bar = panel.barh(engine, median, xerr=spread, color=colour, ecolor="#424a53")
            panel.bar_label(bar, fmt="%.3g", padding=3)
        panel.set_title(model, fontsize="medium", loc="left")
        panel.set_xticks([])
        panel.margins(x=0.2)
        panel.tick_params(length=0)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "layertap"}):
        figure.savefig(path, metadata={"Date": None})
