"""The thesis's tables, from the figures of thesis.py."""

from tabulating import markdown_table

# Few-shot and pairwise accuracy from Tables 7.1 and 7.2 of Trinh (2022).
PUBLISHED = {
    "Baseline": (13.81, 33.14),
    "Tuplet loss + ResNet": (17.34, 33.99),
    "Triplet loss + ResNet": (20.33, 34.19),
    "Tuplet loss + VGG": (19.73, 33.75),
    "Triplet loss + VGG": (18.33, 34.45),
    "Tuplet loss + 4-layer CNN": (22.29, 33.92),
    "Triplet loss + 4-layer CNN": (21.12, 33.81),
}
ADDED = ("Tuplet loss + DINOv2", "Tuplet loss + SigLIP")
OURS = ("deepset, defaults", "spread, defaults")


def accuracy(figures, pairwise):
    key, episodes = ("pairwise", "pairwise_episodes") if pairwise else ("accuracy", "fsl_episodes")
    ours = figures["spread, defaults"]
    controls = {
        "chance": 100 / 3 if pairwise else ours["chance"],
        "ResNet, no context": ours["context_free_pairwise" if pairwise else "context_free"],
    }
    rows = [[name, "", f"{each:.1f}", *[""] * 5] for name, each in controls.items()]
    for name in (*PUBLISHED, *ADDED, *OURS):
        cells = ["not measured", *[""] * 5]
        if own := figures.get(name):
            cells = [f"{each:.1f}" for each in (own[key], *own[episodes], own["flip"])]
        rows.append([name, PUBLISHED.get(name, ("", ""))[pairwise], *cells])
    header = ["", "published", "ours", "0 right", "1 right", "2 right", "3 right", "flip"]
    width = len(header) - pairwise
    return header[:width], [row[:width] for row in rows]


def sizes(figures):
    found = figures["sizes"]
    rows = [[name, *(f"{each:.1f}" for each in scores.values())] for name, scores in found.items()]
    return ["", *next(iter(found.values()))], rows


def page(figures):
    tables = {
        "Table 7.1: few-shot accuracy": accuracy(figures, False),
        "Table 7.2: pairwise accuracy": accuracy(figures, True),
        "Other sizes: few-shot accuracy": sizes(figures),
    }
    return "\n".join(
        f"### {title}, in %\n\n{markdown_table(*each)}\n" for title, each in tables.items()
    )
