"""The commands that compare every picture with every other."""

from pathlib import Path
from typing import Annotated

from typer import Option

from aspect_fsl_cli import options
from aspect_fsl_cli.printing import plain, print_json, say, say_taken


def duplicates(
    index: options.Index,
    output: Annotated[
        Path | None, Option(help="Write them as a table: .csv, .jsonl or .parquet.")
    ] = None,
    json: options.Json = False,
    device: options.Device = None,
) -> None:
    """List the sets of copies, the best copy first. It deletes nothing.

    A copy may be resized, recompressed, cropped, mirrored, brightened or stamped.
    """
    from aspect_fsl.data.writing import write_rows
    from aspect_fsl.search.served import ServedIndex

    gallery = ServedIndex(index, device=device)
    if output:
        gallery.check_table(output)
    sets = gallery.duplicates()
    if output:
        rows = ((n, name, name == each[0]) for n, each in enumerate(sets, start=1) for name in each)
        write_rows(output, ["set", "file_name", "best"], rows)
    for each in sets:
        if json:
            print_json({"file_names": each})
        elif not output:
            print("\n    ".join(map(plain, each)))
    spare = sum(map(len, sets)) - len(sets)
    counts = f"Sets of copies: {len(sets):,}, each with its best first. Spare files: {spare:,}."
    say(f"{counts} Nothing was deleted." if sets else "No picture is a copy of another.")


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
