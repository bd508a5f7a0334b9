"""Draws the CPU benchmark's speed-ups over Intel's OpenCL on one core. usage: chart.py RATIOS.tsv CHART.svg"""

import csv
import math
import sys
from pathlib import Path

PEER = "Intel's OpenCL"  # the strongest that runs the same kernels
WIDTH, LABELS, LONGEST_BAR, TOP, ROW = 640, 130, 450, 44, 24


def bar(row: int, name: str, ratio: float, scale: float, colour: str) -> str:
    top, length = TOP + row * ROW, ratio * scale
    return (
        f'<text x="{LABELS - 8}" y="{top + 13}" text-anchor="end">{name}</text>'
        f'<rect x="{LABELS}" y="{top}" width="{length:.0f}" height="{ROW - 7}" fill="{colour}"/>'
        f'<text x="{LABELS + length + 6:.0f}" y="{top + 13}">{ratio:.1f}×</text>'
    )


def draw(ratios: dict[str, float]) -> str:
    scale = LONGEST_BAR / max(ratios.values())
    mean = math.prod(ratios.values()) ** (1 / len(ratios))
    bars = [bar(row, name, ratio, scale, "#5b8fc7") for row, (name, ratio) in enumerate(ratios.items())]
    bars.append(bar(len(bars), "geometric mean", mean, scale, "#1f4e82"))
    bottom, parity = TOP + len(bars) * ROW, LABELS + scale
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 24}" font-family="sans-serif" '
        'font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="12" y="24" font-weight="bold">GPU kernels on one CPU core: times faster than {PEER}</text>',
        *bars,
        f'<path d="M{parity:.0f} {TOP - 4}V{bottom}" stroke="#222" stroke-dasharray="3"/>',
        f'<text x="{parity:.0f}" y="{bottom + 14}" text-anchor="middle">{PEER}</text>',
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


def main() -> None:
    table, chart = map(Path, sys.argv[1:])
    rows = csv.DictReader(table.read_text().splitlines(), delimiter="\t")
    ratios = {row["kernel"]: float(row["speed_up"]) for row in rows if (row["cores"], row["peer"]) == ("1", PEER)}
    if ratios:
        chart.write_text(draw(ratios))
    print(f"drew {chart}" if ratios else f"the chart was skipped: {PEER} did not run")


if __name__ == "__main__":
    main()
