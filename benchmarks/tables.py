"""Render the manual's tables from results/. With --check, fail if a page differs from them.

A table lies between `<!-- its name -->` and `<!-- end -->`, and comes from the function of that name.
"""

import argparse
import re
import sys

import tables_of_answers
import tables_of_onnx
import tables_of_photos
import tables_of_search
import tables_of_specialists
import tables_of_speed
import tables_of_teaching
import tables_of_the_readme
import tables_of_training
from tabulating import ROOT

TABLES = vars(tables_of_answers) | vars(tables_of_photos) | vars(tables_of_search)
TABLES |= vars(tables_of_speed) | vars(tables_of_the_readme) | vars(tables_of_training)
TABLES |= vars(tables_of_teaching) | vars(tables_of_specialists) | vars(tables_of_onnx)


def rendered(text):
    pattern = r"<!-- (?!end)(\w+) -->\n.*?<!-- end -->"
    return re.sub(
        pattern,
        lambda found: f"<!-- {found[1]} -->\n{TABLES[found[1]]()}\n<!-- end -->",
        text,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        if (text := rendered(old := page.read_text("utf-8"))) != old:
            if check:
                sys.exit(f"{page.name} differs from benchmarks/results; run benchmarks/tables.py.")
            page.write_text(text, "utf-8")
