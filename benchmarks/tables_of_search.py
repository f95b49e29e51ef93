"""The tables of search, with and without labels."""

from tabulating import cell, saved, table

CONTROLS = {
    "chance": "chance",
    "light_plain": "light, plain",
    "siglip_plain": "stock SigLIP",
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
    return by_aspect("marks", CONTROLS | {"svm": "SVM", "marks": "ours"})


def matching():
    rows = [
        [name, *(cell(each["default"][key]) for key in ("chance", "context_free", "untrained"))]
        + [cell(each[model]["accuracy"]) for model in ("light", "default")]
        for name, each in saved("no_labels")["figures"]["matching"].items()
    ]
    return table(
        ["", "chance", "context-free", "no training", "light", "ours"],
        rows,
        "no_labels",
    )


def catalogue():
    rows = []
    for column, counts in saved("catalogue")["figures"]["shares"].items():
        plain = counts.pop("plain")
        rows.append(
            [
                f"{column}: chance {cell(plain['chance'], 100)}, stock SigLIP {cell(plain['siglip'], 100)}",
                "",
                "",
                "",
            ]
        )
        rows += [
            [
                f"{count} labels",
                cell(each.get("svm", []), 100),
                cell(each["ours"][:3], 100),
                cell(each["ours"][3], 100),
            ]
            for count, each in counts.items()
        ]
    return table(["", "SVM on stock SigLIP", "ours", "our mean confidence"], rows, "catalogue")
