"""Draws the README's chart from JSON of each group's ratios. Usage: chart.py OUTPUT"""

import json
import statistics
import sys

from matplotlib import pyplot


def main() -> None:
    groups = json.load(sys.stdin)
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hivedrop"})
    figure, panel = pyplot.subplots(figsize=(9, 2.4), layout="constrained")
    means = [statistics.geometric_mean(ratios) for ratios in groups.values()]
    labels = [f"{group}: {mean:.2f}" for group, mean in zip(groups, means, strict=True)]
    panel.barh(labels, means, color="#f2c879")
    for place, ratios in enumerate(groups.values()):
        panel.scatter(ratios, [place] * len(ratios), color="#3e4c59", s=14)
    panel.axvline(1, color="#3e4c59", linestyle=":")
    panel.invert_yaxis()
    panel.spines[["top", "right"]].set_visible(False)
    panel.set_xlabel("Times as fast as the fastest peer, on one core. A dot is a path, and a bar their geometric mean")
    figure.savefig(sys.argv[1], metadata={"Date": None})


if __name__ == "__main__":
    main()
