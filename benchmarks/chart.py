"""Draws docs/ratios.svg from the table of kernel times in docs/performance.md."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"

table = (DOCS / "performance.md").read_text().partition("| Workload")[2].partition("\n\n")[0]
header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "ratios"}
figure, axes = plt.subplots(figsize=(8, 4.6), layout="constrained")
for column, colour in zip((2, 3, 4), ("#1f6fb5", "#e0a030", "#b0b0b0"), strict=True):
    bars = {i + (column - 3) * 0.27: float(row[column].split()[0]) for i, row in enumerate(rows) if row[column]}
    drawn = axes.barh(list(bars), list(bars.values()), 0.27, color=colour, label=header[column].replace("`", ""))
    axes.bar_label(drawn, fmt="%.2f", padding=2, fontsize=7)
axes.axvline(1, color="black", linewidth=0.6)
axes.set(yticks=range(len(rows)), yticklabels=[row[0] for row in rows])
axes.set_xlabel("Kernel time over hand-written CUDA; less is better")
axes.invert_yaxis()
axes.legend(loc="lower right", frameon=False)
figure.savefig(DOCS / "ratios.svg", metadata={"Date": None})
