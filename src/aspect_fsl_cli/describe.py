"""The command that says in what ways a collection's pictures differ."""

from pathlib import Path
from typing import Annotated

from typer import Option

from aspect_fsl_cli import options
from aspect_fsl_cli.printing import print_json, print_table, say

SHOWN_VALUES, SHOWN_PICTURES = 12, 2


def describe(
    index: options.Index,
    plot: Annotated[
        Path | None, Option(help="Save a picture of the aspects, with their typical pictures.")
    ] = None,
    json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Find the aspects that the pictures differ in, with their values, counts and typical pictures."""
    from aspect_fsl.data.listing import check_output
    from aspect_fsl.ingest.thumbnails import SMALL
    from aspect_fsl.model.basis import LEAST_PICTURES
    from aspect_fsl.search.served import ServedIndex

    if plot:
        from aspect_fsl.evaluation import figures, overview

        figures.check_figure_path(plot)
    gallery = ServedIndex(index, device=device)
    check_output(plot, gallery.folder)
    if not (found := gallery.discover()):
        few = (
            f"it takes at least {LEAST_PICTURES} pictures" if len(gallery) < LEAST_PICTURES else ""
        )
        cause = few or "no clear aspect divides these pictures; you can still name or show one"
        say(f"Found no aspect{', so there is no plot' if plot else ''}: {cause}.")
        return
    for each in found:
        if json:
            print_json(each)
            continue
        values, rest = each["values"][:SHOWN_VALUES], each["values"][SHOWN_VALUES:]
        rows = [
            [
                value,
                f"{each['counts'][value]:,}",
                ", ".join(each["typical"][value][:SHOWN_PICTURES]),
            ]
            for value in values
        ]
        if rest:
            count = sum(each["counts"][value] for value in rest)
            rows.append([f"({len(rest)} more; see --json)", f"{count:,}", ""])
        if each["without"]:
            rows.append(["(none fits)", f"{each['without']:,}", ""])
        print_table(
            f"{each['name']}: {len(each['values'])} values", ["value", "pictures", "typical"], rows
        )
    if plot:
        figure = overview.overview_figure(
            found,
            lambda name: gallery.thumbnail(gallery.picture(name), SMALL),
            f"{gallery.folder.name}: {len(gallery):,} pictures",
        )
        figures.save_figure(figure, plot)
