"""Planted copies: what `duplicates` and the splits find, beside stock SigLIP and a perceptual hash."""

import shutil
import tempfile
from itertools import combinations
from pathlib import Path

import imagehash
import numpy as np
import pandas as pd
from bare import bare
from common import finish, rounded, timed
from edits import COPIES, EDITS, brightened, recoloured, write_copy
from photos import PHOTOS, arguments, is_test
from PIL import Image
from specialists import specialists_in
from torch.nn.functional import normalize

from aspect_fsl import build_index
from aspect_fsl.data.folders import read_folder
from aspect_fsl.ingest.changes import named_picture

COPIES_BY_EDIT, AMONG_SPECIALISTS, RECOLOURED, SHIRTS = 20, 7, 20, 60
OTHER_COLOUR, ALSO_BRIGHTENED = "another colour", "another colour, brightened"


def with_copies(data, name, work):
    """The index of a collection and its copies, and the source and edit of each of those."""
    (index, rows), folder = bare(data, name, work), work / f"copied-{name}"
    if not (folder / "made.csv").exists():
        shutil.copytree(index.folder.parent, folder)
        (folder / "pictures/made").mkdir()
        rng, made = np.random.default_rng(list(name.encode())), []
        if name == "fashion":
            rows, edits = rows[rows.subCategory == "Topwear"], [OTHER_COLOUR] * SHIRTS
        elif name in PHOTOS:
            edits = list(EDITS) * COPIES_BY_EDIT + [OTHER_COLOUR, ALSO_BRIGHTENED] * RECOLOURED
        else:
            edits = list(EDITS) * AMONG_SPECIALISTS
        # Some pictures get several copies.
        sources = rng.choice(rows.file_name[is_test(name, rows)], 50 * len(edits))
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


def counts(found, right, related, made, places):
    """Over all pairs of pictures. The first three are square; a stamped picture is `related`."""
    upper = np.triu(np.ones_like(right), 1)
    both, given, wanted = (int((each & upper).sum()) for each in (found & right, found, right))
    stamped = int((found & related & ~right & upper).sum())
    joined = found[places[made.file_name], places[made.source]]
    by_edit = {
        edit: [int(joined[made.edit == edit].sum()), int((made.edit == edit).sum())]
        for edit in sorted(made.edit.unique())
    }
    return {"right": both, "given": given, "wanted": wanted, "stamped": stamped, "by_edit": by_edit}


def as_square(sets, places):
    found = np.zeros((len(places),) * 2, bool)
    for first, second in (pair for each in sets for pair in combinations(places[each], 2)):
        found[first, second] = found[second, first] = True
    return found


def one_picture(made, edits, places, hashes):
    """Which pairs go back to one file by these edits."""
    copies, numbers = made[made.edit.isin(edits)], hashes.copy()
    numbers[places[copies.file_name]] = numbers[places[copies.source]]
    return numbers[:, None] == numbers


def best_threshold(likeness, right):
    """Chosen with the answers, which flatters it."""
    upper = np.triu_indices(len(right), 1)
    steps, step = np.unique(-likeness[upper], return_inverse=True)
    both, given = np.bincount(step, right[upper]).cumsum(), np.bincount(step).cumsum()
    return -steps[(both / (given + both[-1])).argmax()]


def stock_vectors(index, file_names):
    """An embedding ends in SigLIP's own vector, which saves encoding every picture again."""
    with index._collection.now() as now:
        ids = np.array([named_picture(now.view, each).id for each in file_names])
        return normalize(now.stored_parts(ids, False).meaning[0], dim=1).numpy()


def measure(data, name, work, thresholds):
    index, made = with_copies(data, name, work)
    catalog = read_folder(index.folder)
    places = pd.Series(range(len(catalog)), catalog.file_names)
    same, edited = (one_picture(made, e, places, catalog.hashes) for e in (COPIES, EDITS))
    sets, for_ours = timed(index.duplicates)
    splits, for_splits = timed(lambda: catalog.contents[:, None] == catalog.contents)
    vectors = stock_vectors(index, catalog.file_names)
    bits = np.array([imagehash.phash(Image.open(e)).hash.ravel() for e in catalog.sources]) * 2 - 1
    found = {"ours": (as_square(sets, places), same)}
    for method, likeness in {"stock": vectors @ vectors.T, "hash": bits @ bits.T}.items():
        if made.edit.isin(COPIES).any():
            thresholds[method] = best_threshold(np.where(edited & ~same, -np.inf, likeness), same)
        found[method] = likeness >= thresholds[method], same
    found["edited"] = as_square(index.duplicates(edited=True), places), edited
    found["splits"] = splits, edited
    copies = made[made.edit.isin(COPIES)]
    # Nothing tells which way round a mirrored picture was.
    telling = set(copies.source) - set(
        copies.source[copies.edit.isin(["mirrored", "two of those"])]
    )
    firsts = [each[0] in telling for each in sets if telling & set(each)]
    return {
        "pictures": len(places),
        "methods": {method: counts(*each, edited, made, places) for method, each in found.items()},
        "original_first": [sum(firsts), len(firsts)],
        "seconds": {"ours": for_ours, "splits": for_splits},
    }


def among_variants(data, name):
    """These collections have no copies."""
    catalog = read_folder(data / name)
    return {"pictures": len(catalog), "spare": len(catalog) - len(set(catalog.copies))}


if __name__ == "__main__":
    args, thresholds = arguments(__doc__), {}
    with tempfile.TemporaryDirectory() as folder:
        # The shirts have no copies, so the baselines keep the thresholds of the collection before.
        work, specialists = args.keep or Path(folder), args.data / "specialists"
        found = {
            name: measure(args.data, name, work, thresholds)
            for name in ("pacs", "actions", "fashion")
        }
        found |= {
            name: measure(specialists, name, work, thresholds)
            for name in specialists_in(specialists)
        }
    variants = {name: among_variants(args.data, name) for name in ("people-emoji", "set-cards")}
    finish(rounded({"collections": found, "variants": variants}))
