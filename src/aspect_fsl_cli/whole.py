"""The commands that compare every picture with every other."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from aspect_fsl_cli import options
from aspect_fsl_cli.printing import plain, print_json, say, say_taken

if TYPE_CHECKING:
    from aspect_fsl.search.duplicates import Duplicates


def duplicates(
    index: options.Index,
    output: Annotated[
        Path | None, Option(help="Write them as a table: .csv, .jsonl or .parquet.")
    ] = None,
    edited: Annotated[
        bool,
        Option(
            "--edited", help="Add pictures that differ in a part, such as a stamp, and say where."
        ),
    ] = False,
    json: options.Json = False,
    device: options.Device = None,
) -> None:
    """List the sets of copies, the best copy first. It deletes nothing.

    A copy is the same picture, resized, recompressed, cropped, mirrored or brightened.
    """
    from aspect_fsl.data.writing import write_rows
    from aspect_fsl.search.served import ServedIndex

    gallery = ServedIndex(index, device=device)
    if output:
        gallery.check_table(output)
    sets = gallery.duplicates(edited)
    if output:
        headings = ["set", "file_name", "best", *["differs"] * edited]
        rows = (
            (number, name, name not in spare, _boxes(each, name))[: len(headings)]
            for number, each in enumerate(sets, start=1)
            for spare in [set(each.spare)]
            for name in each
        )
        write_rows(output, headings, rows)
    for each in sets:
        if json:
            more = {"spare": each.spare, "differences": each.differences} if edited else {}
            print_json({"file_names": each} | more)
        elif not output:
            notes = {name: f"  (differs at {_boxes(each, name)})" for name in each.differences}
            print("\n    ".join(plain(name) + notes.get(name, "") for name in each))
    spare, differ = (sum(len(getattr(each, e)) for each in sets) for e in ("spare", "differences"))
    counts = f"Sets of copies: {len(sets):,}, each with its best first. Spare files: {spare:,}."
    counts += f" Files that differ in a part, and are not spare: {differ:,}." * edited
    say(f"{counts} Nothing was deleted." if sets else "No picture is a copy of another.")


def _boxes(found: "Duplicates", name: str) -> str:
    """Each as --box takes it."""
    return " ".join(",".join(map("{:g}".format, box)) for box in found.differences.get(name, ()))


def neighbours(
    index: options.Index,
    output: Annotated[Path, Option(help="The table to write: .parquet, .csv or .jsonl.")],
    aspect: options.Aspect = None,
    top_k: Annotated[int, Option(min=1, help="How many hits each picture gets.")] = 10,
    where: options.Where = None,
    one_per: options.OnePer = None,
    min_score: options.MinScore = None,
    device: options.Device = None,
) -> None:
    """Write every picture's hits in an aspect, or by plain similarity. --where narrows the hits."""
    from aspect_fsl.data.writing import write_columns
    from aspect_fsl.search.served import ServedIndex

    gallery, named = ServedIndex(index, device=device), options.weighted(aspect)
    gallery.check_table(output)
    table = gallery.neighbours(
        named, top_k=top_k, where=options.where(where), one_per=one_per, min_score=min_score
    )
    say_taken(gallery, named)
    write_columns(output, {name: table[name].to_numpy() for name in table})
    served = int((table["rank"] == 1).sum())
    print(
        plain(f"Wrote {output}: {len(table):,} hits for {served:,} of {len(gallery):,} pictures.")
    )
