"""Draws docs/ratios.svg from the table of kernel times in docs/performance.md."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
COLOURS = "#1f6fb5", "#7db4e6", "#e0a030", "#b0b0b0", "#7fb069"  # one for each contender's column
BAR = 0.85 / len(COLOURS)

table = (DOCS / "performance.md").read_text().partition("| Workload")[2].partition("\n\n")[0]
header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "ratios"}
figure, axes = plt.subplots(figsize=(8, 0.5 + 0.6 * len(rows)), layout="constrained")
columns = [column for column, title in enumerate(header) if column and not title.endswith("ms")]
for place, (column, colour) in enumerate(zip(columns, COLOURS, strict=True)):
    shift = (place - (len(COLOURS) - 1) / 2) * BAR
    bars = {i + shift: float(row[column].split()[0]) for i, row in enumerate(rows) if row[column]}
    drawn = axes.barh(list(bars), list(bars.values()), BAR, color=colour, label=header[column].replace("`", ""))
    axes.bar_label(drawn, fmt="%.2f", padding=2, fontsize=7)
axes.axvline(1, color="black", linewidth=0.6)
axes.set(yticks=range(len(rows)), yticklabels=[row[0] for row in rows])
axes.set_xlabel("Kernel time over hand-written CUDA that rounds alike; less is better")
axes.set_ylim(len(rows) - 0.4, -0.6)
axes.legend(loc="upper right", frameon=False)
figure.savefig(DOCS / "ratios.svg", metadata={"Date": None})
