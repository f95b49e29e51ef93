"""The tables of the specialist collections, and of few labels."""

from statistics import mean

from tables_of_photos import HEADER, PHOTOS, WAYS, lead_cells
from tabulating import TEST_ONLY, cell, saved, table

RIVAL = "logistic regression"
SHOTS = {"1": "one label a value", "5": "five labels a value"}


def aspects_of(result, is_kept):
    found = saved(result)["figures"]["collections"]
    return [each for name, own in found.items() if is_kept(name) for each in own.values()]


def specialist_groups():
    every, unseen = (aspects_of("specialists", e) for e in (bool, TEST_ONLY.__contains__))
    return {f"all {len(every)}": every, f"the {len(unseen)} unseen": unseen}


def label_means(aspects, shots, method):
    """In per cent, with each aspect counting equally."""
    found = [each["few-labels"][shots] for each in aspects]
    scores = [each["methods"][method] for each in found]
    means = {key: 100 * mean(each[key] for each in scores) for key in scores[0]}
    return means | {"chance": 100 * mean(each["chance"] for each in found)}


def few_labels():
    def cells(own):
        right = cell(100 * own["sure_and_right"] / own["sure"]) if own["sure"] >= 0.05 else "none"
        return cell(own["accuracy"]), cell(own["confidence"]), cell(own["sure"]), right

    groups = specialist_groups() | {"six photo aspects": aspects_of("photos", PHOTOS.__contains__)}
    rows = []
    for title, aspects in groups.items():
        for shots, given in SHOTS.items():
            ours, rival = (label_means(aspects, shots, method) for method in ("ours", RIVAL))
            pairs = map(" / ".join, zip(cells(ours), cells(rival), strict=True))
            rows.append([f"{title}: {given}", cell(ours["chance"]), *pairs])
    header = [f"ours / {RIVAL}", "chance", "accuracy", "confidence", "sure", "of those, right"]
    return table(header, rows, "specialists", "photos")


def specialists():
    """Where the vocabulary has no such name, a user is left with plain similarity."""
    rows = [
        [f"{group}: {title}", *lead_cells([each.get(way, each["plain"]) for each in aspects])]
        for group, aspects in specialist_groups().items()
        for way, title in WAYS.items()
        if way != "labels"
    ]
    return table(["MAP", *HEADER], rows)


def specialist_finding():
    rows = [
        [group]
        + [
            cell(mean(each["discovery"][key] for each in aspects))
            for key in ("chance", "k_means", "k_means_told", "ours")
        ]
        + [cell(mean(each["strays"][key] for each in aspects), 100) for key in ("others", "own")]
        for group, aspects in specialist_groups().items()
    ]
    found = ["discovery: chance", "k-means", "k-means, told k", "ours"]
    return table(["", *found, "strays with no value", "own pictures with one"], rows)


def specialists_by_aspect():
    def accuracies(own, shots):
        return cell([label_means([own], shots, method)["accuracy"] for method in ("ours", RIVAL)])

    rows = [
        [
            f"{name} {column}{' (unseen)' * (name in TEST_ONLY)}",
            cell(label_means([own], "1", "ours")["chance"]),
            *(accuracies(own, shots) for shots in SHOTS),
            cell(own["strays"]["others"], 100),
        ]
        for name, columns in saved("specialists")["figures"]["collections"].items()
        for column, own in columns.items()
    ]
    return table([f"ours / {RIVAL}", "chance", *SHOTS.values(), "strays with no value"], rows)
