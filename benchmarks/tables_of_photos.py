"""The tables of ordinary photos, and of their parts."""

from statistics import mean

from tabulating import cell, columns, saved, table

WAYS = {
    "plain": "plain similarity",
    "name": "a name alone",
    "values": "typed values",
    "examples": "four examples",
    "groups": "four groups of two",
    "marks": "twenty marks",
    "labels": "labels on half",
}
PHOTOS = ("pacs", "actions", "grocery")
HEADER = ["chance", "stock SigLIP", "strongest simple method", "ours", "our lead"]


def scores_of(way, names):
    found = saved("text_and_boxes" if way in ("text", "box") else "photos")["figures"][
        "collections"
    ]
    return [ways[way] for name in names for ways in found[name].values()]


def means(scores):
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


def lead_cells(scores):
    chance, stock, rival, name, ours, margin = means(scores)
    return [
        cell(chance),
        cell(stock),
        f"{rival:.1f}, {name}",
        cell(ours),
        f"{ours - rival:+.1f} ± {margin:.1f}",
    ]


def photos():
    groups = {"six photo aspects": PHOTOS, "all eight, with fashion": (*PHOTOS, "fashion")}
    rows = [
        [f"{group}: {title}", *lead_cells(scores_of(way, names))]
        for group, names in groups.items()
        for way, title in WAYS.items()
    ]
    rows.insert(len(WAYS), ["six photo aspects: text", *lead_cells(scores_of("text", PHOTOS))])
    return table(["MAP", *HEADER], rows, "photos", "text_and_boxes")


def photos_by_aspect():
    rows = [
        [f"{name} {column}", cell(ways["plain"]["chance"], 100)]
        + [cell([means([ways[way]])[place] for place in (4, 2)]) for way in WAYS]
        for name, columns in saved("photos")["figures"]["collections"].items()
        for column, ways in columns.items()
    ]
    return table(["ours / strongest simple method", "chance", *WAYS.values()], rows)


def parts():
    rows = [[f"`coco`, by {way}", *lead_cells(scores_of(way, ["coco"]))] for way in ("text", "box")]
    titles = {"whole": "of the whole photo", "box": "of a box", "focus": "of a focus"}
    pairs = saved("pairs")["figures"]["ways"]
    rows += [
        [f"pairs, by the colour {title}", *lead_cells([pairs[way]])]
        for way, title in titles.items()
    ]
    return table(["MAP", *HEADER], rows, "text_and_boxes", "pairs")


def discovery():
    keys = "chance", "k_means", "k_means_told", "ours"
    found = {
        f"{name} {column}": each
        for name, own in saved("finding")["figures"]["discovery"].items()
        for column, each in own["columns"].items()
    }
    rows = [
        [name, *columns(each, *keys), f"{each['as']}, {each['values']} for {each['true_values']}"]
        for name, each in found.items()
    ]
    for title, but in {"mean": "", "mean without flavour": "grocery flavour"}.items():
        kept = [each for name, each in found.items() if name != but]
        rows.append([title, *(cell(mean(each[key] for each in kept)) for key in keys), ""])
    header = [
        "mutual information",
        "chance",
        "k-means",
        "k-means, told k",
        "ours",
        "found as, values",
    ]
    return table(header, rows, "finding")


def scopes():
    found = saved("finding")["figures"]["scopes"]
    rows = [[name, *columns(each, "has", "lacks")] for name, each in found.items()]
    return table(["", "has it, and gets a label", "lacks it, and gets none"], rows)


def finding_speed():
    found = saved("finding")["figures"]
    rows = [
        [
            f"{title} search by four examples among 1,000 pictures, ms",
            f"{found['reading'][key]:.0f}",
        ]
        for title, key in {"the first": "first_ms", "a later": "next_ms"}.items()
    ]
    large = found["large"]
    rows.append(["`describe` on 100,000 pictures, s", cell(large.pop("describe_seconds"))])
    rows += [
        [f"a search by {way} among those, ms; recall at 10", f"{time:.0f}; {recall:.2f}"]
        for way, (time, recall) in large.items()
    ]
    return table(["", "ours"], rows, "finding")


def left_out():
    found = saved("left_out")["figures"]["collections"]
    grids = [name for name in found if name.startswith("grid-")]
    others = ["fashion", "people-emoji", "set-cards"]
    groups = {"twelve specialists": sorted(found.keys() - {*grids, *others})}
    groups |= {name: [name] for name in others} | {"drawn grids": grids}
    rows = [
        [f"{title}: {way}"]
        + [
            cell(mean(found[name][way][key] for name in names), 100)
            for key in ("chance", "plain", "left_out", "trained")
        ]
        for title, names in groups.items()
        for way in ("examples", "groups", "marks")
    ]
    header = ["MAP", "chance", "our plain similarity", "trained without it", "shipped"]
    return table(header, rows, "left_out")
