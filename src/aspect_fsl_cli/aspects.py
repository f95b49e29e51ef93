"""The commands that define an index's aspects, and put one to use on every picture."""

import textwrap
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from aspect_fsl_cli import options
from aspect_fsl_cli.printing import plain, print_json, print_table, say

SHOWN_DOUBTS = 10


def aspects(
    index: options.Index,
    name: Annotated[str | None, Argument(help="The aspect to show or define.")] = None,
    values: options.Values = None,
    examples: options.Examples = None,
    column: Annotated[str | None, Option(help="Learn it from this column of the table.")] = None,
    json: options.Json = False,
    device: options.Device = None,
) -> None:
    """List the aspects that an index knows by name, or define one."""
    from aspect_fsl import Index
    from aspect_fsl.model.spelling import fold

    gallery, quality = Index(index, device=device), None
    if values is not None or examples or column:
        if not (name := name or column):
            raise BadParameter("give the aspect a NAME.")
        quality = gallery.define(
            name, values=options.values(values), examples=examples, column=column
        )
        say(f"Saved {name}; search with --aspect.")
    known = gallery.aspects()
    shown = {key: each for key, each in known.items() if not name or fold(key) == fold(name)}
    if name and not shown:
        raise BadParameter(
            f"the index knows no aspect {name!r}; define it, or choose from {', '.join(known)}."
        )
    if json:
        for key, each in shown.items():
            print_json({"name": key, **each} | ({"quality": quality} if quality else {}))
        return
    width = 10_000 if name and not quality else 70
    rows = [
        [
            key,
            each["source"],
            textwrap.shorten(", ".join(each["values"]), width, placeholder=" ..."),
        ]
        for key, each in shown.items()
    ]
    print_table("", ["aspect", "source", "values"], rows)
    if quality:
        _print_quality(quality)


def _print_quality(quality: dict[str, Any]) -> None:
    rows = [
        [title, *(f"{100 * scores[key]:.1f}" for key in ("precision_at_10", "map", "accuracy"))]
        for title, scores in {"this aspect": quality, "plain similarity": quality["plain"]}.items()
    ]
    print_table(
        f"Among the {quality['labels']:,} labelled pictures, each held out in turn, in %",
        ["", "precision at 10", "MAP", "labels right"],
        [*rows, ["chance", f"{100 * quality['chance']:.1f}", "", ""]],
    )


def label(
    index: options.Index,
    aspect: Annotated[str, Option(help="A column to fill, or an aspect that has values.")],
    output: Annotated[Path, Option(help="The table to write: .csv, .jsonl or .parquet.")],
    device: options.Device = None,
) -> None:
    """Give every picture a value with a confidence, and point out labels that are likely wrong."""
    from aspect_fsl.data.writing import check_suffix, write_rows
    from aspect_fsl.search.served import ServedIndex

    check_suffix(output, ".csv", ".jsonl", ".parquet")
    gallery = ServedIndex(index, device=device)
    gallery.check_output(output)
    table = gallery.label(aspect).round({"confidence": 4})
    write_rows(output, list(table), table.itertuples(index=False))
    given, doubts = int(table.given.sum()), table[table.instead != ""].sort_values("confidence")
    print(plain(f"Wrote {output}: {len(table) - given:,} values filled in, {given:,} as given."))
    if len(doubts):
        print_table(
            f"{len(doubts):,} given labels are likely wrong. The clearest cases:",
            ["file", "value", "instead"],
            doubts[["file_name", "value", "instead"]].head(SHOWN_DOUBTS).to_numpy(),
        )


def export(
    index: options.Index,
    aspect: options.Aspect,
    output: Annotated[Path, Option(help="The file to write: .parquet or .jsonl.")],
    device: options.Device = None,
) -> None:
    """Write short vectors whose Euclidean distance is an aspect's, for any vector database."""
    from aspect_fsl import Index

    found = Index(index, device=device).export(output, aspect=options.weighted(aspect) or "")
    print(plain(f"Wrote {found['pictures']:,} vectors of length {found['length']} to {output}."))
    if not found["exact"]:
        print(f"They approximate the aspect. Measured recall at 10: {found['recall']:.2f}.")
