"""The benchmark's chart: a panel for each job, a bar for each engine."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def draw(rates: Mapping[str, Mapping[str, float]], path: Path) -> None:
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    panels = figure.subplots(1, len(rates), sharey=True)
    for panel, (job, by_engine) in zip(panels, rates.items(), strict=True):
        colours = ["#1f6feb" if "seqport" in name else "#afb8c1" for name in by_engine]
        bars = panel.barh(list(by_engine), list(by_engine.values()), color=colours)
        panel.bar_label(bars, fmt="{:,.0f}", padding=3)
        panel.set(title=job, xticks=[], xlim=(0, 1.25 * max(by_engine.values())))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("t5-small, target tokens a second", fontsize="medium")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "seqport"}):
        figure.savefig(path, metadata={"Date": None})
