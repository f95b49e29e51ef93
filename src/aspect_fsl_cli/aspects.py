"""The commands that define an index's aspects, and put one to use on every picture."""

import textwrap
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from aspect_fsl_cli import options
from aspect_fsl_cli.printing import (
    plain,
    print_expectation,
    print_json,
    print_table,
    say,
    say_copied,
    say_taken,
)

SHOWN_DOUBTS = 10


def aspects(
    index: options.Index,
    name: Annotated[str | None, Argument(help="The aspect to show or define.")] = None,
    values: options.Values = None,
    examples: options.Examples = None,
    column: Annotated[str | None, Option(help="Learn it from this column of the table.")] = None,
    labels: Annotated[
        Path | None, Option(help="A table of file_name,label. Alone, it adds to the labels so far.")
    ] = None,
    ordered: options.Ordered = False,
    triplets: Annotated[
        Path | None, Option(help="Learn it from a table of query,chosen,rejected, or a study.")
    ] = None,
    model: Annotated[str | None, Option(help="Take it from this taught model.")] = None,
    aspect: options.Aspect = None,
    groups: options.Groups = None,
    query: Annotated[
        str | None, Option(help="The query that the marks or the box are for.")
    ] = None,
    like: options.Like = None,
    dislike: options.Dislike = None,
    text: options.Text = None,
    box: options.Box = None,
    focus: options.Focus = None,
    where: options.Where = None,
    applies_to: options.AppliesTo = None,
    change: options.Change = None,
    differ: options.Differ = None,
    encoding: options.Encoding = "utf-8",
    json: options.Json = False,
    device: options.Device = None,
) -> None:
    """List the aspects that an index knows by name, or define one by whatever search takes."""
    from aspect_fsl.search.served import ServedIndex

    gallery, quality = ServedIndex(index, device=device), None
    given: dict[str, Any] = {
        "values": options.values(values),
        "examples": examples or None,
        "column": column,
        "labels": labels,
        "ordered": ordered or None,
        "triplets": triplets,
        "model": model,
        "aspect": options.weighted(aspect),
        "groups": options.groups(groups),
        "query": query,
        "like": like or None,
        "dislike": dislike or None,
        "text": text,
        "box": options.box(box),
        "focus": focus,
        "where": options.where(where) or None,
        "applies_to": applies_to or None,
        "change": options.change(change),
        "differ": differ or None,
    }
    if any(each is not None for each in given.values()):
        if not (name := name or column):
            raise BadParameter("give the aspect a NAME.")
        say_taken(gallery, given["aspect"])
        if labels:
            from aspect_fsl.data.label_files import read_labels

            given["labels"] = read_labels(labels, name, encoding)
        if [key for key, each in given.items() if each is not None] == ["labels"]:
            quality = gallery.add_labels(name, given["labels"])
        else:
            quality = gallery.define(name, **given)
        say(f"Saved {name}; search with --aspect.")
    elif name:
        say_taken(gallery, name)
    shown = gallery.aspect(name) if name else gallery.aspects()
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
        if name or len(each["values"]) > 1 or each["source"] != "built-in"
    ]
    print_table("", ["aspect", "source", "values"], rows)
    if left := len(shown) - len(rows):
        say(f"{left} more built-in aspects do not divide these pictures; --json lists them too.")
    if quality and "map" in quality:
        _print_quality(quality)
    print_expectation(quality or {})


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
    output: Annotated[
        Path | None, Option(help="The table to write: .csv, .jsonl or .parquet.")
    ] = None,
    into_folders: Annotated[
        Path | None, Option(help="Copy the pictures here, into a folder for each value.")
    ] = None,
    link: options.Link = False,
    precision: Annotated[
        float | None,
        Option(
            help="Leave empty the guesses that are too unsure for this share to be right, as 0.95."
        ),
    ] = None,
    device: options.Device = None,
) -> None:
    """Give every picture a value with a confidence, and point out labels that are likely wrong."""
    from aspect_fsl.data.writing import write_rows
    from aspect_fsl.search.served import ServedIndex

    if not (into_folders or (output and not link)):
        raise BadParameter(
            "--link needs --into-folders." if link else "give --output or --into-folders."
        )
    gallery = ServedIndex(index, device=device)
    if output:
        gallery.check_table(output)
    table = gallery.label(aspect, precision=precision).round(4)
    if "position" in table:
        table = table.sort_values("position", ascending=False, kind="stable")
    say_taken(gallery, aspect, columns_first=True)
    if into_folders:
        values = dict(zip(table.file_name, table.value, strict=True))
        say_copied(gallery.copy_files(values, into_folders, link=link), into_folders, link)
    if output:
        cells = table.astype(object).where(table.notna(), None)
        write_rows(output, list(table), cells.itertuples(index=False))
    given, doubts = int(table.given.sum()), table[table.instead != ""].sort_values("confidence")
    guessed = table[~table.given]
    empty, unsure = guessed.value == "", (guessed.value == "") & (guessed.confidence > 0)
    filled = f"{(~empty).sum():,} values filled in, {given:,} as given"
    rest = (
        f", {count:,} left empty since none applies" if (count := (empty & ~unsure).sum()) else ""
    )
    rest += f", {unsure.sum():,} left empty as too unsure" if unsure.any() else ""
    print(plain(f"Wrote {output or into_folders}: {filled}{rest}."))
    if len(doubts):
        print_table(
            f"{len(doubts):,} given labels are likely wrong. The clearest cases:",
            ["file", "value", "instead"],
            doubts[["file_name", "value", "instead"]].head(SHOWN_DOUBTS).to_numpy(),
        )
