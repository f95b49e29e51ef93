"""The command that says what can be learned from a collection."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from aspect_fsl_cli import options
from aspect_fsl_cli.printing import plain, print_table

if TYPE_CHECKING:
    from aspect_fsl.data.inspection import Column, Inspection

SHOWN_VALUES = 8


def inspect(
    data: Annotated[str, Argument(help="A folder of images, or a data set on the Hub.")],
    aspects: options.Aspects = None,
    bins: options.Bins = None,
    table: options.Table = None,
    file_column: options.FileColumn = None,
    encoding: options.Encoding = "utf-8",
    plot: Annotated[Path | None, Option(help="Save a sheet of sample tasks here.")] = None,
) -> None:
    """Show a collection's columns, the aspects that can be learned, and its faulty files."""
    from aspect_fsl.data.bins import bin_edges, binned
    from aspect_fsl.data.folders import unlisted_images
    from aspect_fsl.data.inspection import inspect_catalog
    from aspect_fsl.data.joining import TableFile
    from aspect_fsl.data.listing import check_output
    from aspect_fsl.data.splits import check_splits
    from aspect_fsl.evaluation.figures import check_figure_path, save_figure, task_sheet
    from aspect_fsl.sources import open_catalog

    check_figure_path(plot)
    check_output(plot, data, table)
    catalog = open_catalog(data, encoding, table=TableFile.given(table, file_column))
    check_splits(catalog)
    found = inspect_catalog(binned(catalog, bin_edges(catalog, bins)), options.names(aspects))
    unlisted = (
        unlisted_images(Path(data), catalog) if os.path.isdir(data) and not catalog.episodes else []
    )
    print(f"{len(found.catalog):,} readable images, {found.copies:,} of them copies of others.")
    if found.columns:
        print_table("", ["column", "values", "empty", "commonest"], map(_values_row, found.columns))
    for column in found.columns:
        relaxed = f" ({column.relaxed:.0%} of its tasks are relaxed)" if column.relaxed else ""
        verdict = (
            f"cannot be learned: {column.problem}" if column.problem else f"can be learned{relaxed}"
        )
        print(plain(f"{column.name} {verdict}."))
    if found.aspects:
        cells, filled = found.cells
        print(
            f"The grid is {filled / cells:.1%} full: {filled:,} of {cells:,} combinations have an image."
        )
    for title, lines in {"unreadable": found.unreadable, "not in the table": unlisted}.items():
        if lines:
            print(
                f"\nFiles {title}: {len(lines):,}",
                *(f"  {plain(line)}" for line in lines),
                sep="\n",
            )
    flags = {
        "table": str(table or ""),
        "file-column": file_column,
        "bins": bins,
        "encoding": encoding if encoding != "utf-8" else None,
    }
    print(f"\n{_advice(found, data, flags)}")
    if plot:
        save_figure(task_sheet(found.catalog, found.tasks), plot)


def _values_row(column: "Column") -> list[object]:
    values = [f"{value} ({count})" for value, count in list(column.counts.items())[:SHOWN_VALUES]]
    more = ["..."] * (len(column.counts) > SHOWN_VALUES)
    return [column.name, len(column.counts), column.empty, ", ".join(values + more)]


def _advice(found: "Inspection", data: str, flags: dict[str, str | None]) -> str:
    labels = [
        each.name
        for each in found.columns
        if len(each.counts) > 1 and min(each.counts.values()) > 1
    ]
    if found.aspects:
        # A name with a comma cannot be listed, and needs no listing: every usable column is the default.
        listable = not any("," in name for name in found.aspects)
        flags = {"aspects": ",".join(found.aspects) if listable else None, **flags}
        note = "\nIf a column is no aspect but groups images (a session, an item), name it with --holdout."
    elif labels := [name for name in labels if name != "split"]:
        flags, note = {"label": labels[0], **flags}, ""
    else:
        return "Nothing can be learned yet. Give a --table with two aspects, or add a metadata.csv."
    words = ["aspect-fsl", "train", f"./{data}" if data.startswith("-") else data]
    for flag, value in flags.items():
        if value:
            words += [f"--{flag}={value}"] if value.startswith("-") else [f"--{flag}", value]
    words += ["--skip-unreadable"] * bool(found.unreadable) + ["--output_dir", "runs/model"]
    return f"To train, run:\n  {plain(shlex.join(words))}{note}"
