""" "The same in this, different in that", on bare folders, beside what stock SigLIP can do."""

import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from bare import bare, side_by_side
from common import finish
from photos import arguments, is_test
from PIL import Image
from searches import COLUMNS, as_words

from aspect_fsl.evaluation.index_report import summary
from aspect_fsl.evaluation.stock import PROMPT, Stock
from aspect_fsl.evaluation.trials import Trial
from aspect_fsl.model.bundled import REVISION, TOWER

QUERIES, BOXES = 200, 100
# The usual recipe adds so many times the word's vector to the picture's.
WORD_WEIGHT = 3


def wishes(name, rows, changed, kept, count):
    """Queries, each with another value that at least two pictures have beside its kept one."""
    rng, found = np.random.default_rng(0), []
    queries = np.flatnonzero(is_test(name, rows) & (rows[changed] != "") & (rows[kept] != ""))
    while len(found) < count:
        query = rows.iloc[place := rng.choice(queries)]
        others = rows[changed][(rows[kept] == query[kept]) & (rows[changed] != query[changed])]
        if len(values := [e for e, number in others.value_counts().items() if e and number >= 2]):
            found.append((place, rng.choice(sorted(values))))
    return found


def ranks(index, names, query, **asked):
    hits = index.search(query, top_k=len(names), **asked)
    places = pd.Index([hit["file_name"] for hit in hits]).get_indexer(names)
    return np.where(places < 0, len(names), places)


def measure(name, index, rows, changed, kept, called, stock, vectors, count=QUERIES):
    names, trials, rng = rows.file_name.to_numpy(), defaultdict(list), np.random.default_rng(0)
    values = {each: sorted(set(rows[each]) - {""}) for each in (changed, kept)}
    for column, title in ((changed, "to change"), (kept, "to keep")):
        index.define(title, values=list(map(as_words, values[column])))
    shares = {each: stock.zero_shot(vectors, own) for each, own in values.items()}
    for place, value in wishes(name, rows, changed, kept, count):
        query, word, same = names[place], as_words(value), (rows[kept] == rows[kept][place]).values
        shown = rng.choice(
            np.flatnonzero((rows[changed] == value) & ~same)
            if (~same & (rows[changed] == value)).any()
            else np.flatnonzero(rows[changed] == value)
        )
        added = -vectors @ (vectors[place] + WORD_WEIGHT * stock.texts([PROMPT.format(word)])[0])
        new, overlap = (
            shares[changed][:, values[changed].index(value)],
            shares[kept] @ shares[kept][place],
        )
        by_text = {"stock": added, "our text": ranks(index, names, query, text=word)}
        both = by_text | {"zero-shot": -new * overlap}
        of_shown = {"stock": -vectors @ (vectors[place] + vectors[shown])}
        of_shown["zero-shot"] = -(shares[changed] @ shares[changed][shown]) * overlap
        other = {"stock": -vectors @ vectors[place]}
        other["zero-shot"] = -(1 - shares[changed] @ shares[changed][place]) * overlap
        ways = {
            "names": ({"change": {called[changed]: word}}, by_text),
            "names, kept": ({"change": {called[changed]: word}, "aspect": called[kept]}, both),
            "typed": ({"change": {"to change": word}}, by_text),
            "typed, kept": ({"change": {"to change": word}, "aspect": "to keep"}, both),
            "picture": (
                {"change": {called[changed]: names[shown]}, "aspect": called[kept]},
                of_shown,
            ),
            "differ": ({"differ": called[changed], "aspect": called[kept]}, other),
        }
        for way, (asked, theirs) in ways.items():
            has = (
                ~rows[changed].isin([rows[changed][place], ""])
                if way == "differ"
                else rows[changed] == value
            )
            counted = (names != query) & ((names != names[shown]) | (way != "picture"))
            ours = {"ours": ranks(index, names, query, **asked)}
            trials[way].append(Trial(same & has.to_numpy(), counted, ours | theirs))
    index.forget("to change")
    index.forget("to keep")
    return {way: summary(each) for way, each in trials.items()}


def of_a_part(index, halves, stock, count=BOXES):
    """One product of two in a picture, in another colour."""
    names, trials = halves.file_name.unique(), defaultdict(list)
    vectors = stock.pictures([index.folder / each for each in names])
    for place, colour in wishes("pairs", halves, "colour", "part", count):
        half, word = halves.iloc[place], as_words(colour)
        picture = Image.open(index.folder / half.file_name)
        crop = stock.picture(picture.crop(np.multiply(half.box, picture.size * 2).tolist()))
        added = crop + WORD_WEIGHT * stock.texts([PROMPT.format(word)])[0]
        right = np.isin(
            names, halves.file_name[(halves.part == half.part) & (halves.colour == colour)]
        )
        for way, part in {"box": half.box, "focus": half.part}.items():
            ours = ranks(index, names, half.file_name, change={"colour": word}, **{way: part})
            distances = {"ours": ours, "stock": -vectors @ added}
            trials[way].append(Trial(right, names != half.file_name, distances))
    return {way: summary(each) for way, each in trials.items()}


if __name__ == "__main__":
    args, found, stock = arguments(__doc__), {}, Stock(TOWER, REVISION)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("fashion", "pacs", "grocery"):
            index, rows = bare(args.data, name, args.keep or Path(folder))
            vectors = stock.pictures([args.data / name / each for each in rows.file_name])
            called = (
                COLUMNS[name] if name != "grocery" else {"brand": "brand", "flavour": "flavour"}
            )
            for changed, kept in (list(called)[::-1], list(called))[: 1 + (name != "grocery")]:
                own = measure(name, index, rows, changed, kept, called, stock, vectors)
                found[f"{name} {changed}"] = own
        parts = of_a_part(*side_by_side(args.data, args.keep or Path(folder)), stock)
    finish({"changed": found, "parts": parts})
