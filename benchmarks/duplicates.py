"""Copies among photos: what `duplicates` and the splits find, beside stock SigLIP and a perceptual hash."""

import shutil
import tempfile
from itertools import combinations
from pathlib import Path

import imagehash
import numpy as np
import pandas as pd
from bare import bare
from common import finish, rounded, timed
from edits import EDITS, brightened, recoloured, write_copy
from photos import arguments, is_test
from PIL import Image

from aspect_fsl import build_index
from aspect_fsl.data.folders import read_folder
from aspect_fsl.evaluation.stock import Stock
from aspect_fsl.model.bundled import REVISION, TOWER

COPIES_BY_EDIT, RECOLOURED, SHIRTS = 25, 25, 60
OTHER_COLOUR, ALSO_BRIGHTENED = "another colour", "another colour, brightened"


def with_copies(data, name, work):
    """The index of a collection and its copies, and the source and edit of each of those."""
    (index, rows), folder = bare(data, name, work), work / f"copied-{name}"
    if not (folder / "made.csv").exists():
        shutil.copytree(index.folder.parent, folder)
        (folder / "pictures/made").mkdir()
        rng, made = np.random.default_rng(0), []
        if name == "fashion":
            rows, edits = rows[rows.subCategory == "Topwear"], [OTHER_COLOUR] * SHIRTS
        else:
            edits = list(EDITS) * COPIES_BY_EDIT + [OTHER_COLOUR] * RECOLOURED
        # Some pictures get several copies.
        sources = rng.choice(rows.file_name[is_test(name, rows)], 50 * len(edits))
        edits += [ALSO_BRIGHTENED] * RECOLOURED * (name != "fashion")
        for source in sources:
            edit, target = edits[len(made)], folder / f"pictures/made/{len(made):03}.jpg"
            if edit in EDITS:
                write_copy(data / name / source, edit, target, rng)
            elif picture := recoloured(Image.open(data / name / source).convert("RGB"), rng):
                picture = brightened(picture, rng) if edit == ALSO_BRIGHTENED else picture
                picture.save(target, quality=90)
            else:
                continue
            made.append((f"made/{target.name}", source, edit))
            if len(made) == len(edits):
                break
        build_index(folder / "pictures", folder / "index", overwrite=True)
        table = pd.DataFrame(made, columns=["file_name", "source", "edit"])
        table.to_csv(folder / "made.csv", index=False)
    return build_index(folder / "pictures", folder / "index"), pd.read_csv(folder / "made.csv")


def scores(found, right, made, places):
    """Over all pairs of pictures. `found` and `right` are square."""
    upper = np.triu(np.ones_like(right), 1)
    both, given, wanted = ((each & upper).sum() for each in (found & right, found, right))
    joined = found[places[made.file_name], places[made.source]]
    by_edit = {edit: 100 * joined[made.edit == edit].mean() for edit in made.edit.unique()}
    shares = {"precision": both / max(given, 1), "recall": both / max(wanted, 1)}
    shares["f1"] = 2 * both / max(given + wanted, 1)
    return {"pairs": given, "by_edit": by_edit} | {key: 100 * e for key, e in shares.items()}


def best_threshold(likeness, right):
    """Chosen with the answers, which flatters it."""
    upper = np.triu_indices(len(right), 1)
    steps, step = np.unique(-likeness[upper], return_inverse=True)
    both, given = np.bincount(step, right[upper]).cumsum(), np.bincount(step).cumsum()
    return -steps[(both / (given + both[-1])).argmax()]


def measure(data, name, work, stock, thresholds):
    index, made = with_copies(data, name, work)
    catalog = read_folder(index.folder)
    places = pd.Series(range(len(catalog)), catalog.file_names)
    copies, numbers = made[made.edit.isin(EDITS)], catalog.hashes.copy()
    numbers[places[copies.file_name]] = numbers[places[copies.source]]
    right, ours = numbers[:, None] == numbers, np.zeros((len(places),) * 2, bool)
    sets, for_ours = timed(index.duplicates)
    splits, for_splits = timed(lambda: catalog.contents[:, None] == catalog.contents)
    for first, second in (pair for each in sets for pair in combinations(places[each], 2)):
        ours[first, second] = ours[second, first] = True
    vectors = stock.pictures(catalog.sources)
    bits = np.array([imagehash.phash(Image.open(e)).hash.ravel() for e in catalog.sources]) * 2 - 1
    found = {"ours": ours, "splits": splits}
    for method, likeness in {"stock": vectors @ vectors.T, "hash": bits @ bits.T}.items():
        if len(copies):
            thresholds[method] = best_threshold(likeness, right)
        found[method] = likeness >= thresholds[method]
    # Nothing tells which way round a mirrored picture was.
    telling = set(copies.source) - set(
        copies.source[copies.edit.isin(["mirrored", "two of those"])]
    )
    firsts = [each[0] in telling for each in sets if telling & set(each)]
    return {
        "pictures": len(places),
        "methods": {method: scores(each, right, made, places) for method, each in found.items()},
        "original_first": [sum(firsts), len(firsts)],
        "seconds": {"ours": for_ours, "splits": for_splits},
    }


def among_variants(data, name):
    """These collections have no copies."""
    catalog = read_folder(data / name)
    return {"pictures": len(catalog), "spare": len(catalog) - len(set(catalog.contents))}


if __name__ == "__main__":
    args, stock, thresholds = arguments(__doc__), Stock(TOWER, REVISION), {}
    with tempfile.TemporaryDirectory() as folder:
        # The shirts have no copies, so the baselines keep the thresholds of the collection before.
        found = {
            name: measure(args.data, name, args.keep or Path(folder), stock, thresholds)
            for name in ("pacs", "actions", "fashion")
        }
    variants = {name: among_variants(args.data, name) for name in ("people-emoji", "set-cards")}
    finish(rounded({"collections": found, "variants": variants}))
