"""The tables of changes, scores, copies, neighbours and pages."""

from statistics import mean

import numpy as np
from edits import COPIES, EDITS
from tabulating import TEST_ONLY, cell, saved, table

BOTH_WAYS = ["fashion baseColour", "fashion articleType", "pacs object", "pacs style"]
CHANGES = {
    "names": "a word, keeping all else",
    "names, kept": "a word, with the kept aspect named",
    "typed": "a word, keeping all else; values typed",
    "typed, kept": "a word, with the kept aspect named; values typed",
    "picture": "a picture, with the kept aspect named",
    "differ": "`differ`, with the kept aspect named",
}
HEADER = ["chance", "stock SigLIP", "zero-shot", "our `--text`", "ours"]


def _maps(scores):
    def of(method):
        found = [each["methods"][method]["map"] for each in scores if method in each["methods"]]
        return cell(mean(found), 100) if found else ""

    margin = sum(each["methods"]["ours"]["margin"] ** 2 for each in scores) ** 0.5 / len(scores)
    theirs = map(of, ("stock", "zero-shot", "our text"))
    chance = cell(mean(each["chance"] for each in scores), 100)
    return [chance, *theirs, f"{of('ours')} ± {100 * margin:.1f}"]


def changes():
    found = saved("changes")["figures"]
    rows = [
        [title, *_maps([found["changed"][name][way] for name in BOTH_WAYS])]
        for way, title in CHANGES.items()
    ]
    rows += [[f"the colour of a {way}", *_maps([each])] for way, each in found["parts"].items()]
    return table(["MAP", *HEADER], rows, "changes")


def changes_by_aspect():
    rows = [
        [name, _maps([ways["names"]])[-1], *_maps([ways["names, kept"]])]
        for name, ways in saved("changes")["figures"]["changed"].items()
    ]
    return table(
        ["what changes", "ours, all else", f"kept aspect named: {HEADER[0]}", *HEADER[1:]], rows
    )


def scores():
    keys = "error", "brier", "brier_constant", "brier_rank", "fit_above_half", "fit_below_half"
    rows = [
        [way, f"{each['hits']:,}", *(cell(each[key], 100) for key in keys)]
        for way, each in saved("scores")["figures"]["ways"].items()
    ]
    header = ["hits", "calibration error", "Brier", "Brier of a constant", "Brier by rank"]
    return table(["way", *header, "fit, of those from 0.5", "fit, of the rest"], rows, "scores")


def nothing_fits():
    found, rows = saved("scores")["figures"]["texts"], []
    titles = {
        "absent": "absent, and give nothing",
        "nearly": "absent but close, and give nothing",
        "present": "present, and give hits",
    }

    def shares(kind, count, *gave):
        right = [each if kind == "present" else count - each for each in gave]
        return f"{100 * right[0] / count:.0f} / {100 * right[1] / count:.0f} of {count}"

    for kind, title in titles.items():
        own = found[kind]
        each = [shares(kind, *own[name]) if name in own else "" for name in found["absent"]]
        rows.append([title, *each, shares(kind, *map(sum, zip(*own.values(), strict=True)))])
    return table(["texts: ours / stock", *found["absent"], "all"], rows)


def copy_counts(method, names):
    """Pairs and planted pictures, summed over these collections."""
    found = saved("duplicates")["figures"]["collections"]
    own = [found[name]["methods"][method] for name in names]
    keys = "right", "given", "wanted", "stamped"
    right, every, wanted, stamped = (sum(each[key] for each in own) for key in keys)
    given = every - stamped
    by_edit = {
        edit: 100 * np.divide(*np.sum([each["by_edit"][edit] for each in own], axis=0))
        for edit in own[0]["by_edit"]
    }
    shares = {"precision": right / max(given, 1), "recall": right / max(wanted, 1)}
    shares["strict precision"] = right / max(every, 1)
    shares["F1"] = 2 * right / max(given + wanted, 1)
    return {key: 100 * each for key, each in shares.items()} | by_edit | {"false": given - right}


def copies():
    photos = ["pacs", "actions"]
    specialists = saved("duplicates")["figures"]["collections"].keys() - {*photos, "fashion"}
    titles = {
        "ours": "`duplicates`",
        "stock": "stock SigLIP",
        "hash": "pHash",
        "edited": "`--edited`",
        "splits": "the splits",
    }
    groups = photos, sorted(specialists), TEST_ONLY
    counts = [[copy_counts(method, names) for names in groups] for method in titles]

    def row(title, key, form=".0f"):
        cells = (" / ".join(f"{e[key]:{form}}" for e in own if key in e) for own in counts)
        return [title, *cells]

    rows = [row(key, key, ".1f") for key in ("precision", "strict precision", "recall", "F1")]
    rows.append(row("false pairs", "false", ","))
    edits = [*COPIES, *(each for each in EDITS if each not in COPIES)]
    edits += [each for each in counts[0][0] if each.startswith("another")]
    rows += [row(f"joined to its source: {edit}", edit) for edit in edits]
    shirts = [copy_counts(method, ["fashion"]) for method in titles]
    rows.append(["false pairs in `fashion`", *(f"{each['false']:,}" for each in shirts)])
    header = ["photos / specialists / the six untouched", *titles.values()]
    return table(header, rows, "duplicates")


def copies_among_variants():
    found = saved("duplicates")["figures"]["variants"]
    rows = [[name, f"{each['pictures']:,}", each["spare"]] for name, each in found.items()]
    return table(["", "pictures", "taken for spare copies"], rows)


def copies_speed():
    found = saved("duplicates")["figures"]["collections"]
    rows = [
        [
            f"{name}, {found[name]['pictures']:,} pictures",
            *map(cell, found[name]["seconds"].values()),
        ]
        for name in ("pacs", "actions", "fashion", "magnetic-tiles")
    ]
    return table(["seconds", "`duplicates`", "the splits' test"], rows, "duplicates")


def replaced_pictures():
    found = {e: saved("replaced_pictures_default")["figures"][e] for e in ("tuning", "test")}
    titles = {"random": "a random other picture", "nearest": "the nearest other picture"}
    titles["same item"] = "another shot of the same item"
    kinds = dict.fromkeys(kind for part in found.values() for kind in part["thumbnail"])

    def counts(way, kind):
        own = (part[way].get(kind) for part in found.values())
        return " / ".join("{} of {}".format(*each) if each else "none" for each in own)

    ways = "thumbnail", "embedding"
    rows = [[titles.get(kind, kind), *(counts(way, kind) for way in ways)] for kind in kinds]
    header = ["inherits the labels: tuning / test", *(f"by its {way}" for way in ways)]
    return table(header, rows, "replaced_pictures_default")


def neighbours():
    found = saved("whole_collection")["figures"]["ways"]
    titles = {
        "faiss": "faiss, flat, on SigLIP",
        "colour": "ours, in colour",
        "kind": "ours, in kind",
        "plain": "ours, by plain similarity",
        "one_per": "ours, in colour, with `one_per` a column of 100 values",
        "filtered": "ours, in colour, with a filter that 1% pass",
    }
    rows = [
        [
            title,
            cell(found[way]["seconds"]),
            cell(found["faiss"]["seconds"] / found[way]["seconds"]),
            f"{found[way]['recall']:.3f}",
        ]
        for way, title in titles.items()
    ]
    return table(["100,000 pictures", "seconds", "times as fast", "recall at 10"], rows)


def whole_growth():
    rows = []
    for name, sizes in saved("whole_collection")["figures"]["growth"].items():
        seconds, peaks = ([each[key] for each in sizes.values()] for key in ("seconds", "peak_gb"))
        rows.append([f"`{name}`", cell(seconds), cell(seconds[1] / seconds[0]), cell(peaks)])
    header = ["100,000 / 1,000,000 pictures", "seconds", "times as long", "peak memory, GB"]
    return table(header, rows, "whole_collection")


def pages():
    rows = [
        [way, cell([each["first"], each["last"]], 1000), each["faults"], f"{each['recall']:.2f}"]
        for way, each in saved("hits_to_show")["figures"]["pages"].items()
    ]
    header = ["", "first / fifth page, ms", "hits repeated, skipped or lacking", "recall at 10"]
    return table(header, rows, "hits_to_show")


def products_and_files():
    found = saved("hits_to_show")["figures"]
    rates = " / ".join(f"{each:,.0f}" for each in found["files"].values())
    rows = [
        ["products among ten hits, without / with `one_per`", cell([*found["products"].values()])],
        ["pictures into folders a second: copied / linked / by a loop of `shutil.copy2`", rates],
    ]
    return table(["`grocery`", ""], rows)
