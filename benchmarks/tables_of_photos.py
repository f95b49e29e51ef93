"""The tables of ordinary photos, and of their parts."""

from statistics import mean

from tabulating import cell, saved, table

WAYS = {
    "plain": "plain similarity",
    "values": "typed values",
    "examples": "four examples",
    "marks": "twenty marks",
    "labels": "labels on half",
}
UNSEEN = ("pacs", "actions", "grocery")
HEADER = ["chance", "stock SigLIP", "strongest simple method", "ours", "our lead"]


def _scores(way, names):
    found = saved("photos")["figures"]["collections"]
    return [ways[way] for name in names for ways in found[name].values()]


def _row(scores):
    """The means over some aspects, each with its own strongest method, and the interval of the lead."""

    def of(method):
        return 100 * mean(each["methods"][method or each["strongest"]]["map"] for each in scores)

    margin = sum(each["lead_margin"] ** 2 for each in scores) ** 0.5 / len(scores)
    rivals = " or ".join(sorted({each["strongest"] for each in scores}, key=str.casefold))
    return (
        100 * mean(each["chance"] for each in scores),
        of("stock"),
        of(""),
        rivals,
        of("ours"),
        100 * margin,
    )


def _cells(scores):
    chance, stock, rival, name, ours, margin = _row(scores)
    return [
        cell(chance),
        cell(stock),
        f"{rival:.1f}, {name}",
        cell(ours),
        f"{ours - rival:+.1f} ± {margin:.1f}",
    ]


def _unseen():
    found = {f"like this photo, by {title}": _scores(way, UNSEEN) for way, title in WAYS.items()}
    found["a value, as text"] = _scores("text", UNSEEN)
    return found


def headline():
    found = _unseen() | {
        "an object in a scene, by text": _scores("text", ["coco"]),
        "an object in a scene, by a box": _scores("box", ["coco"]),
    }
    rows = [
        [title, *(f"{each:.0f}" for each in _row(scores)[:5] if isinstance(each, float))]
        for title, scores in found.items()
    ]
    return table(["MAP, %", *HEADER[:3], "aspect-fsl"], rows)


def photos():
    groups = {"six unseen aspects": UNSEEN, "all eight, with fashion": (*UNSEEN, "fashion")}
    rows = [
        [f"{group}: {title}", *_cells(_scores(way, names))]
        for group, names in groups.items()
        for way, title in WAYS.items()
    ]
    rows.insert(len(WAYS), ["six unseen aspects: text", *_cells(_scores("text", UNSEEN))])
    return table(["MAP", *HEADER], rows, "photos")


def photos_by_aspect():
    rows = [
        [f"{name} {column}", cell(ways["plain"]["chance"], 100)]
        + [cell([_row([ways[way]])[place] for place in (4, 2)]) for way in WAYS]
        for name, columns in saved("photos")["figures"]["collections"].items()
        for column, ways in columns.items()
        if name != "coco"
    ]
    return table(["ours / strongest simple method", "chance", *WAYS.values()], rows)


def parts():
    rows = [[f"`coco`, by {way}", *_cells(_scores(way, ["coco"]))] for way in ("text", "box")]
    titles = {"whole": "of the whole photo", "box": "of a box", "focus": "of a focus"}
    pairs = saved("pairs")["figures"]["ways"]
    rows += [
        [f"pairs, by the colour {title}", *_cells([pairs[way]])] for way, title in titles.items()
    ]
    return table(["MAP", *HEADER], rows, "photos", "pairs")
