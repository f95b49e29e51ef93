"""The tables of trained models."""

from statistics import mean

import thesis_tables
from tabulating import cell, columns, saved, table

COLLECTIONS = {
    "set-cards": "SET photos",
    "people-emoji": "emoji",
    "omniglot-background": "Omniglot, character or drawer",
}


def from_default():
    found = saved("from_default")["figures"]
    keys = {
        "chance": "chance",
        "context-free": "context_free",
        "no training": "untrained",
        "few-shot": "accuracy",
        "flip": "flip",
        "search: chance": "search_chance",
        "search: context-free": "search_context_free",
        "search: ours": "search",
    }
    rows = [
        [title, *columns(each, *keys.values())]
        for title, each in {"before training": found["before_training"], "after": found}.items()
    ]
    return table(["", *keys], rows, "from_default")


def adaptive():
    found = saved("adaptive")["figures"]
    rows = [
        [
            name,
            *columns(each["random"], "500", "1000", "1500"),
            cell(each["chosen"]["500"]),
            f"{found['ratios'][name]:.2f}",
        ]
        for name, each in found["curves"].items()
    ]
    return table(
        ["", "500 random", "1,000 random", "1,500 random", "500 chosen", "ratio"], rows, "adaptive"
    )


def by_seed(figures):
    return ", ".join(map(cell, figures["accuracy_by_seed"]))


def trained():
    emoji, stock = saved("emoji")["figures"], saved("stock_on_tasks")["figures"]
    found = {
        "shapes, unseen images, 6 candidates": (saved("shapes")["figures"], stock["shapes"]),
        "SET photos, held-out sessions": (saved("set_cards")["figures"], stock["set_cards"]),
        "emoji, held-out roles": (emoji, stock["emoji"]),
        "emoji, from a fifth of the rows": (emoji["fifth"], stock["emoji"]),
    }
    after = ("pairwise", "flip")
    rows = [
        [
            name,
            cell(each["chance"]),
            " / ".join(columns(siglip, "accuracy", "untrained")),
            *columns(each, "context_free", "untrained", "accuracy"),
            by_seed(each),
            *columns(each, *after),
        ]
        for name, (each, siglip) in found.items()
    ]
    controls = ["chance", "stock SigLIP", "context-free", "no training"]
    header = ["test", *controls, "few-shot", "by seed", *after]
    return table(header, rows, "shapes", "set_cards", "emoji", "stock_on_tasks")


def trained_by_aspect():
    rows = [
        [
            title,
            ", ".join(
                f"{key.removeprefix('aspect_')} {cell(share)}"
                for key, share in each.items()
                if key.startswith("aspect_")
            ),
            *columns(each, "search_chance", "search_context_free", "search"),
        ]
        for title, name in {"shapes": "shapes", "SET": "set_cards", "emoji": "emoji"}.items()
        for each in [saved(name)["figures"]]
    ]
    return table(["", "few-shot, by aspect", "search: chance", "context-free", "ours"], rows)


def small_collections():
    found = saved("small_collections")["figures"]
    rows = [
        [
            title,
            *columns(found[name], "context_free", "untrained", "accuracy"),
            by_seed(found[name]),
        ]
        for name, title in COLLECTIONS.items()
    ]
    header = ["collection", "context-free", "no training", "few-shot", "by seed"]
    return table(header, rows, "small_collections")


def materials():
    found = saved("materials")["figures"]
    keys = ("chance", "frozen", "accuracy", "with_one_person", "between_people")
    rows = [
        [f"{each['rows']:,.0f}, on {what}", *columns(each, *keys)]
        for what, each in {
            "new materials": found["new_materials"],
            "the training images": found,
        }.items()
    ]
    header = [
        "test rows",
        "chance",
        "frozen backbone",
        "ours",
        "ours with one person",
        "two people",
    ]
    return table(header, rows, "materials")


def simulated_answers():
    rows = [
        [name, *columns(each["0% wrong"], "chance", "context_free")]
        + [cell(run["accuracy"]) for run in each.values()]
        for name, each in saved("simulated_answers")["figures"]["answers"].items()
    ]
    return table(
        ["answers", "chance", "context-free", "none wrong", "10% wrong"], rows, "simulated_answers"
    )


def light_model():
    found = saved("light_model")["figures"]
    rows = [
        [title, *columns(found[name]["default"], "context_free", "untrained", "accuracy")]
        + [cell(found[name][term]["accuracy"]) for term in ("mask_alone", "weight_free_alone")]
        for name, title in COLLECTIONS.items()
    ]
    header = ["context-free", "no training", "this model", "mask alone", "weight-free term alone"]
    return table(["collection", *header], rows, "light_model")


def light_by_aspect():
    rows = []
    for name, title in COLLECTIONS.items():
        own = saved("light_model")["figures"][name]["default"]
        aspects = [f"{key[7:]} {cell(each)}" for key, each in own.items() if key[:7] == "aspect_"]
        rows.append([title, ", ".join(aspects), f"{own['calibration_error_percent'] / 100:.3f}"])
    return table(["collection", "by aspect", "calibration error"], rows)


def light_plain():
    tests = {
        "letters": ("Omniglot characters, 20-way 1-shot", 5.0),
        "roles": ("emoji roles, 20-way 1-shot", 5.0),
        "materials": ("people's votes on materials", 50.0),
    }
    found = saved("light_model")["figures"]["plain"]
    rows = [
        [*row, *columns(found[name], "context_free", "accuracy")] for name, row in tests.items()
    ]
    return table(["test", "chance", "the backbone's cosine", "this model"], rows)


def self_supervised():
    rows = [
        [
            title,
            *columns(each["default"], "chance", "context_free", "accuracy"),
            cell(each["adapted"]["accuracy"]),
        ]
        for name, title in COLLECTIONS.items()
        for each in [saved("light_model")["figures"][name]["self_supervised"]]
    ]
    header = ["held-out groups", "chance", "context-free", "light model", "adapted"]
    return table(header, rows, "light_model")


def thesis_few_shot():
    return table(*thesis_tables.accuracy(saved("thesis")["figures"], pairwise=False), "thesis")


def thesis_pairwise():
    return table(*thesis_tables.accuracy(saved("thesis")["figures"], pairwise=True))


def thesis_sizes():
    return table(*thesis_tables.sizes(saved("thesis")["figures"]))


def ablation():
    found, rows = saved("ablation")["figures"], {}
    for name in (name for name in found if ", " in name):
        flips = cell([found[name]["accuracy"], found[name]["flip"]])
        rows.setdefault(name.partition(", ")[2], []).append(flips)
    rows = [[features, *cells] for features, cells in rows.items()]
    return table(["features", "ctm", "deepset", "spread"], rows, "ablation")


def omniglot():
    found = saved("omniglot")["figures"]
    titles = {
        "chance": "chance",
        "pixels": "nearest neighbour on the pixels, at 32 px",
        "accuracy": f"ours, in {found['seconds'] / 60:.0f} minutes",
    }
    rows = [[title, cell(found[key])] for key, title in titles.items()]
    return table(["method", "accuracy, %"], rows, "omniglot")


def omniglot_methods():
    found = saved("omniglot_methods")["figures"]
    rows = [[name, *columns(each, *each)] for name, each in found.items() if isinstance(each, dict)]
    return table(["loss", *found["matching"]], rows, "omniglot_methods")


def new_values():
    found = saved("new_aspects")["figures"]["new_values"]
    titles = {
        "thesis_values": "the thesis's values",
        "default": "`generated`: the light model, which we ship",
        "generated_rings": "`generated-rings`, with `--max-steps 5000`: not shipped",
    }
    rows = [
        [title, *columns(found[name], "context_free", "untrained", "accuracy", "loose")]
        for name, title in titles.items()
    ]
    header = ["trained on", "context-free", "no training", "every value new", "loose examples"]
    return table(header, rows, "new_aspects")


def kept_out():
    found = saved("new_aspects")["figures"]["kept_out"]
    aspects = [name for name in found if name != "mean"]
    titles = {"context_free": "context-free", "untrained": "no training", "accuracy": "ours"}
    rows = [
        [title, *map(cell, [*each, mean(each)])]
        for key, title in titles.items()
        for each in [[found[name][key] for name in aspects]]
    ]
    return table(["kept out, and tested on", *aspects, "mean"], rows)
