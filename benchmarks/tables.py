"""Render the manual's tables from results/. With --check, fail if a page differs from them.

A table lies between `<!-- its name -->` and `<!-- end -->`, and comes from the function of that name.
"""

import argparse
import json
import re
import sys
from pathlib import Path

from tabulating import markdown_table

ROOT = Path(__file__).parents[1]


def saved(name):
    return json.loads((ROOT / f"benchmarks/results/{name}.json").read_text())


def table(header, rows, name=None):
    lines = [markdown_table(header, rows)]
    if name:
        run = saved(name)
        threads = f"{run['threads']} thread{'s' * (run['threads'] > 1)}"
        lines += ["", f"*Commit {run['commit']}; {run['cpu']}; {threads}.*"]
    return "\n".join(lines)


def cell(figures, times=1):
    return " / ".join(
        f"{times * each:.1f}" for each in (figures if isinstance(figures, list) else [figures])
    )


def by_aspect(key, methods):
    rows = [
        [
            name.replace("people-", "").replace("set-cards", "SET"),
            *(cell(each.get(method, [])) for method in methods),
        ]
        for name, each in saved("no_labels")["figures"][key].items()
    ]
    return table(["", *methods.values()], rows, "no_labels")


CONTROLS = {
    "chance": "chance",
    "light_plain": "light, plain",
    "siglip_plain": "SigLIP, plain",
    "qdrant": "Qdrant",
}


def examples():
    ours = {
        "light_examples": "light, examples",
        "plain": "ours, plain",
        "examples": "ours, examples",
        "word": "ours, word",
    }
    return by_aspect("examples", CONTROLS | ours)


def marks():
    return by_aspect("marks", CONTROLS | {"marks": "ours"})


def matching():
    rows = [
        [name, *(cell(each["default"][key]) for key in ("chance", "context_free", "untrained"))]
        + [cell(each[model]["accuracy"]) for model in ("light", "default")]
        for name, each in saved("no_labels")["figures"]["matching"].items()
    ]
    return table(
        ["", "chance", "SigLIP, plain", "SigLIP along the examples", "light", "ours"],
        rows,
        "no_labels",
    )


def headline():
    free = saved("no_labels")["figures"]
    columns = saved("catalogue")["figures"]["shares"]["baseColour"]
    colour = free["examples"]["fashion baseColour"]
    mean = free["examples"]["mean"]
    marked = free["marks"]["mean"]
    found = {
        "shop photos by colour, from the word": [
            colour[key][0] for key in ("chance", "siglip_plain", "word")
        ],
        "shop photos by colour, from four examples": [
            colour[key][0] for key in ("chance", "siglip_plain", "examples")
        ],
        "shop photos by colour, from the shop's column": [
            100 * each[0]
            for each in (
                columns["plain"]["chance"],
                columns["plain"]["siglip"],
                columns["all"]["ours"],
            )
        ],
        "ten aspects, from four examples": [
            mean[key][0] for key in ("chance", "siglip_plain", "examples")
        ],
        "ten aspects, after twenty marks (Qdrant's formula: %.0f)" % marked["qdrant"]: [  # noqa: UP031
            marked[key] for key in ("chance", "siglip_plain", "marks")
        ],
    }
    rows = [[name, *(f"{each:.0f}" for each in figures)] for name, figures in found.items()]
    return table(["right hits among the first ten, %", "chance", "SigLIP", "aspect-fsl"], rows)


def catalogue():
    rows = []
    for column, counts in saved("catalogue")["figures"]["shares"].items():
        plain = counts.pop("plain")
        rows.append(
            [
                f"{column}: chance {cell(plain['chance'], 100)}, plain SigLIP {cell(plain['siglip'], 100)}",
                "",
                "",
                "",
            ]
        )
        rows += [
            [
                f"{count} labels",
                cell(each.get("logistic", []), 100),
                cell(each["ours"][:3], 100),
                cell(each["ours"][3], 100),
            ]
            for count, each in counts.items()
        ]
    return table(
        ["", "logistic regression on SigLIP", "ours", "our mean confidence"], rows, "catalogue"
    )


def from_default():
    found = saved("from_default")["figures"]
    rows = [
        [
            title,
            *(
                cell(each[key])
                for key in ("chance", "context_free", "accuracy", "flip", "search", "search_plain")
            ),
        ]
        for title, each in {"before training": found["before_training"], "after": found}.items()
    ]
    header = [
        "held-out roles",
        "chance",
        "context-free",
        "few-shot",
        "flip",
        "precision at 10",
        "the same, plain",
    ]
    return table(header, rows, "from_default")


def search_speed():
    found = saved("search_speed")["figures"]

    def row(title, each):
        return [title, f"{each['per_second']:,.1f}", f"{each['recall']:.2f}"]

    large, small = f"{found['rows']:,} rows", f"{found['rows'] // 10:,} rows"
    rows = [row(f"{large}: faiss, flat", {"per_second": found["faiss_flat"], "recall": 1})]
    rows += [row(f"{large}: ours, {kind}", each) for kind, each in found["ours"].items()]
    rows += [row(f"{small}: faiss, HNSW", found["faiss_hnsw"])]
    rows += [
        row(f"{small}: PostgreSQL, {kind}{', 1% pass' * (where != 'all')}", each)
        for where, kinds in found["postgres"].items()
        for kind, each in kinds.items()
    ]
    rows += [
        [f"encoding from files: {who}", f"{rate:.1f}", ""]
        for who, rate in found["encoding"].items()
    ]
    return table(["", "a second", "recall"], rows, "search_speed")


def adaptive():
    found, rows = saved("adaptive")["figures"], []
    for title, (rule, count) in {
        **{f"{count:,} random": ("random", count) for count in (500, 1000, 1500)},
        **{f"500 chosen by {rule}": (rule, 500) for rule in found["ratios"]},
    }.items():
        rows.append([title, *(cell(each[rule][str(count)]) for each in found["curves"].values())])
    return table(["answers", *found["curves"]], rows, "adaptive")


def load():
    found = saved("load")["figures"]
    rows = [
        ["searches a second", f"{found['searches_per_second']:.1f}"],
        ["median and 99th percentile, ms", f"{found['median_ms']:,.0f} and {found['p99_ms']:,.0f}"],
        ["writes meanwhile, and errors of any request", f"{found['writes']} and {found['errors']}"],
        ["the service's memory apart from the page cache, GB", f"{found['service_gb']:.1f}"],
        *(
            [f"adding a picture to {int(rows):,}, with encoding, ms", f"{each:.0f}"]
            for rows, each in found["add_ms"].items()
        ),
    ]
    return table([f"{found['rows']:,} pictures, {found['seconds']} s", ""], rows, "load")


def rendered(text):
    pattern = r"<!-- (?!end)(\w+) -->\n.*?<!-- end -->"
    return re.sub(
        pattern,
        lambda found: f"<!-- {found[1]} -->\n{globals()[found[1]]()}\n<!-- end -->",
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
