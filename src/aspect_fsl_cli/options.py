"""Arguments and flags that several commands share."""

import csv
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

Index = Annotated[str, Argument(help="What aspect-fsl index wrote, or a postgresql:// URL.")]
Json = Annotated[bool, Option("--json", help="Print JSON Lines and nothing else.")]
Model = Annotated[
    str | None,
    Option(help="A model's folder, a Hub repository, default, or light for speed."),
]
Backbone = Annotated[
    str | None,
    Option(help="Another SigLIP, CLIP or DINOv2 for the default model: a repository or a folder."),
]
ImageSize = Annotated[
    int | None, Option(help="The side that the default model sees. Default: its backbone's own.")
]
Aspects = Annotated[
    str | None,
    Option(help="Columns to use as aspects, with commas between. Default: all that can be."),
]
Encoding = Annotated[str, Option(help="The text encoding of the metadata table.")]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="List unreadable images and go on without them.")
]
Precision = Annotated[str, Option(help="Of the backbone: fp32, bf16, or auto by the hardware.")]
Device = Annotated[
    str | None,
    Option(help="Where the model runs: cpu, cuda, cuda:1 or mps. Default: a GPU if there is one."),
]
Table = Annotated[
    Path | None, Option(help="A table of the pictures: CSV, JSON Lines, parquet or Excel.")
]
FileColumn = Annotated[
    str | None, Option(help="Its column of paths, names, ids or URLs, if several could be.")
]
Where = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN=VALUE",
        help="Only a column's or an aspect's value, one of A,B, in LOW..HIGH, or nothing for an empty "
        "cell. != leaves those out. Repeat it.",
    ),
]
Classifier = Annotated[
    str | None,
    Option(help="prototypes, knn, mahalanobis or matching; or reader, classify's usual default."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the run in --output-dir.")]
Answers = Annotated[str | None, Option(help="A study's file, or a CSV of query,chosen,rejected.")]
Bins = Annotated[
    str | None, Option(help="Columns of numbers to cut into ranges, as price=5,weight.")
]
Plot = Annotated[
    Path | None, Option(help="Save a picture of the query, the examples and the results.")
]
Examples = Annotated[
    list[str] | None,
    Option(
        "--example", help="An image that differs from the other examples in the aspect. Repeat it."
    ),
]
Aspect = Annotated[
    list[str] | None,
    Option(
        metavar="NAME[:WEIGHT]", help="An aspect by name, such as colour. Repeat it to mix several."
    ),
]
Values = Annotated[
    str | None, Option(help="Words for the aspect's values, as striped,checked,plain.")
]
Ordered = Annotated[
    bool, Option("--ordered", help="--values has all of them in order, as sound,worn,broken.")
]
Groups = Annotated[
    list[str] | None,
    Option(
        "--group",
        metavar="IMAGE,IMAGE",
        help="Images that are alike in the aspect, and differ in it from the other groups. Repeat it.",
    ),
]
Text = Annotated[str | None, Option(help="Words to search for, with or without a query.")]
Box = Annotated[
    str | None,
    Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="Search by this part of the query, from 0 to 1."),
]
Focus = Annotated[str | None, Option(help="Search by the part of the query that these words name.")]
Like = Annotated[list[str] | None, Option(help="Find more like this hit. Repeat it.")]
Dislike = Annotated[list[str] | None, Option(help="Find fewer like this hit. Repeat it.")]
AppliesTo = Annotated[
    list[str] | None,
    Option(help="Words for the pictures that have the aspect at all, such as 'a top'. Repeat it."),
]
Change = Annotated[
    list[str] | None,
    Option(
        metavar="ASPECT=VALUE",
        help="Like the query, but with this value: a word, or an image that has it. Repeat it.",
    ),
]
Differ = Annotated[
    list[str] | None,
    Option(metavar="ASPECT", help="Like the query, but with any other value of this. Repeat it."),
]
MinScore = Annotated[
    float | None, Option(help="Leave out hits whose chance to fit is lower, from 0 to 1.")
]
OnePer = Annotated[
    str | None,
    Option(
        metavar="COLUMN",
        help="One hit for each value of a column. 'copies' stands for the sets of copies.",
    ),
]
Link = Annotated[bool, Option("--link", help="Make links to the files, in place of copies.")]
Vocabulary = Annotated[
    Path | None, Option(help="A TOML file of your own aspects in words, to add to the index.")
]


def groups(given: list[str] | None) -> list[list[str]] | None:
    """A name with a comma goes in double quotes."""
    rows = (
        next(csv.reader([each.replace("\n", " ")], skipinitialspace=True)) for each in given or ()
    )
    return [list(filter(None, each)) for each in rows] or None


def weighted(aspects: list[str] | None) -> str | dict[str, float] | None:
    """One name as it is, and else each name with its weight."""
    weights: dict[str, float] = {}
    for each in aspects or ():
        name, _, number = each.rpartition(":")
        try:
            name, weight = (name, float(number)) if name else (each, 1.0)
        except ValueError:
            name, weight = each, 1.0
        weights[name] = weights.get(name, 0) + weight
    return aspects[0] if aspects and [*weights] == aspects[:1] == aspects else weights or None


def where(conditions: list[str] | None) -> dict[str, Any]:
    """A column that is repeated may have any of its values. Two bounds make one range."""
    found: dict[str, list[Any]] = {}
    ranges: dict[str, dict[str, str]] = {}
    for each in conditions or ():
        if not (parts := re.fullmatch(r"(.+?)\s*([<>!]?=)(.*)", each, re.DOTALL)):
            raise BadParameter(
                "write --where as COLUMN=VALUE, COLUMN!=VALUE, COLUMN>=LOW or COLUMN<=HIGH, not "
                f"{each!r}."
            )
        name, sign, value = parts[1].casefold(), parts[2], parts[3]
        wanted = found.setdefault(name, [])
        if sign in ("=", "!="):
            wanted.append(value if sign == "=" else {"not": value})
            continue
        if name not in ranges:
            wanted.append(ranges.setdefault(name, {}))
        ranges[name]["min" if sign == ">=" else "max"] = value
    return found


def change(wishes: list[str] | None) -> dict[str, str] | None:
    found: dict[str, str] = {}
    for each in wishes or ():
        name, equals, value = map(str.strip, each.partition("="))
        if not equals or name in found:
            raise BadParameter(
                f"write --change as ASPECT=VALUE, such as colour=blue, once for an aspect, not {each!r}."
            )
        found[name] = value
    return found or None


def box(text: str | None) -> list[float] | None:
    try:
        return None if text is None else list(map(float, text.strip("()[] ").split(",")))
    except ValueError:
        raise BadParameter(
            f"write --box as four numbers, such as 0.1,0.6,0.5,0.95, not {text!r}."
        ) from None


def values(text: str | None) -> list[str] | None:
    return None if text is None else names(text) or []


def names(text: str | None) -> list[str] | None:
    return [name.strip() for name in text.split(",") if name.strip()] if text else None
