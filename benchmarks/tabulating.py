"""Saved results, and tables of them in Markdown."""

import json
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Specialists on which nothing was trained, and no setting was chosen.
TEST_ONLY = (
    *("coffee-roast", "mahjong-tiles", "pcb-defects"),
    *("radio-galaxies", "seedlings", "speech-spectrograms"),
)


def markdown_table(header, rows):
    return "\n".join(
        f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows]
    )


def saved(name):
    return json.loads((ROOT / f"benchmarks/results/{name}.json").read_text())


def table(header, rows, *names):
    """It ends in where the results of these names are from."""
    notes = [
        f"*Commit {run['commit']}; {run['cpu']}; {run['threads']} thread{'s' * (run['threads'] > 1)}.*"
        for run in map(saved, names)
    ]
    return f"{markdown_table(header, rows)}\n\n{' '.join(dict.fromkeys(notes))}".strip()


def cell(figures, times=1):
    return " / ".join(
        f"{times * each:.1f}" for each in (figures if isinstance(figures, list) else [figures])
    )


def columns(figures, *keys):
    return [cell(figures[key]) for key in keys]
