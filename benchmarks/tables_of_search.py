"""The tables of search, with and without labels."""

from tabulating import cell, saved, table

CONTROLS = {
    "chance": "chance",
    "light_plain": "light, plain",
    "siglip_plain": "SigLIP, plain",
    "qdrant": "Qdrant",
}


def by_aspect(key, methods):
    rows = [
        [
            name.replace("people-", "").replace("set-cards", "SET"),
            *(cell(each.get(method, [])) for method in methods),
        ]
        for name, each in saved("no_labels")["figures"][key].items()
    ]
    return table(["", *methods.values()], rows, "no_labels")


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
