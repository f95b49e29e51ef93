"""Searches of every kind on a bare collection, each with the pictures that fit it."""

from typing import NamedTuple

import numpy as np
import samples
from photos import is_test

# For each column, the name that a user would type, if the vocabulary has the aspect. The first says
# what a picture is of.
COLUMNS = {
    "fashion": {"articleType": "kind", "baseColour": "colour"},
    "people-emoji": {"role": None, "skin_tone": None},
    "set-cards": {"shape": "shape", "colour": "colour", "number": "count"},
    "pacs": {"object": "object", "style": "style"},
    "actions": {"action": "action"},
    "grocery": {"kind": "kind", "flavour": "flavour"},
}
# Written by a model, as things that none of the collections shows. Every second one is for fitting.
ABSENT = """a lawn mower, a submarine, a volcano, a penguin, a chess board, a cactus, an igloo, a tractor,
a jellyfish, a harp, a hot air balloon, a crocodile, a typewriter, a windmill, a snail, a sewing machine,
a waterfall, a kangaroo, a space rocket, a coral reef, a pyramid, an octopus, a bulldozer, a butterfly,
a slot machine, a dinosaur skeleton, a cannon, an accordion, a gorilla, a roller coaster, a spider web,
a chainsaw, a flamingo, a galaxy, a totem pole, a lobster, a wind turbine, a suit of armour, a hedgehog,
an oil rig, a peacock, a pinball machine, a glacier, a scorpion, a bagpipe, an x-ray of a hand, a walrus,
a combine harvester, a mushroom, a treasure chest, a bat in a cave, a circuit board, a seahorse, an anvil,
a tornado, a panda, a pipe organ, a sundial, a beehive, a cement mixer""".replace("\n", " ").split(
    ", "
)
# Absent too, but close to what is there.
NEARLY = {
    "fashion": "a wedding dress, ice skates, a wetsuit, a crown, rubber boots, a helmet, a kimono, an apron",
    "pacs": "a zebra, a violin, a cat, a skyscraper, a rhinoceros, a camel, a piano, a tent",
    "actions": "playing tennis, skiing, swimming, playing drums, ironing, boxing, surfing, knitting",
    "grocery": "a bottle of wine, a loaf of bread, eggs, a can of beer, cereal, ketchup, crisps, coffee",
}
LEAST_PICTURES = 5


class Search(NamedTuple):
    """`right` has the file names of what fits."""

    kind: str
    asked: dict
    right: set


def as_words(value):
    return value.replace("_", " ").lower()


def present(rows, column):
    counts = rows[column][rows[column] != ""].value_counts()
    return sorted(counts.index[counts >= LEAST_PICTURES])


def by_text(name, rows, test):
    column = next(iter(COLUMNS[name]))
    for value in present(rows, column):
        yield Search(
            "present", {"text": as_words(value)}, set(rows.file_name[rows[column] == value])
        )
    yield from (Search("absent", {"text": each}, set()) for each in ABSENT[test::2])
    if test and name in NEARLY:
        yield from (Search("nearly", {"text": each}, set()) for each in NEARLY[name].split(", "))


def by_picture(name, index, rows, strangers, count):
    """A stranger is a picture of another collection, which nothing fits."""
    rng, main = np.random.default_rng(0), next(iter(COLUMNS[name]))
    for column, called in COLUMNS[name].items():
        values, words = present(rows, column), list(map(as_words, present(rows, column)))
        half = rows[rows[column].isin(values)].sample(frac=0.5, random_state=0)
        index.define("labelled", labels=dict(zip(half.file_name, half[column], strict=True)))
        index.define("typed", values=words)
        queries = rows[is_test(name, rows) & rows[column].isin(values)].drop(
            half.index, errors="ignore"
        )
        pools = {value: rows.file_name[rows[column] == value].to_numpy() for value in values}
        for _, row in queries.sample(min(count, len(queries)), random_state=0).iterrows():
            right, query = set(pools[row[column]]), {"query": row.file_name, "exclude_query": True}
            groups = [list(rng.choice(pools[e], 2, False)) for e in rng.permutation(values)[:4]]
            ways = {"typed values": {"aspect": "typed"}, "labels": {"aspect": "labelled"}}
            ways |= {"a name": {"aspect": called}} if called else {}
            ways |= {"groups": {"groups": groups}} | ({"plain": {}} if column == main else {})
            yield from (Search(kind, query | asked, right) for kind, asked in ways.items())
            seen = [hit["file_name"] for hit in index.search(**query)]
            marks = {
                "like": [e for e in seen if e in right],
                "dislike": [e for e in seen if e not in right],
            }
            yield Search("marks", query | marks, right)
            if column != main:
                yield from _changed(rows, row, column, main, query, rng)
        for stranger in strangers[: count // 8] if column == main else ():
            yield Search("plain", {"query": stranger}, set())
    index.forget("labelled")
    index.forget("typed")


def _changed(rows, row, column, main, query, rng):
    kept = rows[(rows[main] == row[main]) & rows[column].isin(present(rows, column))]
    if len(others := kept[kept[column] != row[column]]):
        value = rng.choice(others[column])
        right = set(others.file_name[others[column] == value])
        yield Search("change", query | {"change": {"typed": as_words(value)}}, right)
        yield Search("differ", query | {"differ": "typed"}, set(others.file_name))
        yield Search("with text", query | {"text": as_words(value)}, right)


def in_pairs(halves, count):
    for half in halves.head(count).itertuples():
        kind, query = (
            halves[halves.part == half.part],
            {"query": half.file_name, "exclude_query": True},
        )
        yield Search(
            "box", query | {"box": half.box}, set(kind.file_name[kind["type"] == half.type])
        )
        right = set(kind.file_name[kind.colour == half.colour])
        yield Search("box and aspect", query | {"box": half.box, "aspect": "colour"}, right)


def in_scenes(data, count, test=True):
    objects = samples.objects(data)
    showing = objects.groupby("class").file_name.agg(set)
    for _, row in samples.box_queries(objects, test).head(count).iterrows():
        asked = {"query": row.file_name, "box": row.box, "exclude_query": True}
        yield Search("box", asked, showing[row["class"]])
    for each in samples.text_queries(objects, test):
        yield Search("present", {"text": each}, showing[each])
    yield from (Search("absent", {"text": each}, set()) for each in ABSENT[test::2])
