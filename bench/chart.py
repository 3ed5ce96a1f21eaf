"""Draws the README's chart from JSON of seconds by workload and tool. Usage: chart.py OUTPUT"""

import json
import sys

from matplotlib import pyplot


def main() -> None:
    seconds = json.load(sys.stdin)
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hivedrop"})
    figure, panels = pyplot.subplots(1, len(seconds), figsize=(10, 2), sharex=True, sharey=True, layout="constrained")
    for panel, (title, by_tool) in zip(panels, seconds.items(), strict=True):
        colours = ["#d98e04" if tool == "hivedrop" else "#9aa5b1" for tool in by_tool]
        panel.bar_label(panel.barh(list(by_tool), list(by_tool.values()), color=colours), fmt="%.2f", padding=3)
        panel.set_title(title, fontsize=10, loc="left")
        panel.set_xticks([])
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("Seconds to convert about 250 MB on one core", fontsize=10)
    figure.savefig(sys.argv[1], metadata={"Date": None})


if __name__ == "__main__":
    main()
