"""The commands that index a collection and search it."""

import textwrap
import warnings
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from aspect_fsl_cli import options
from aspect_fsl_cli.printing import (
    aspect_note,
    plain,
    print_json,
    print_table,
    say,
    say_copied,
    say_taken,
)

SHOWN_COLUMNS = 8


def index(
    source: Annotated[
        str,
        Argument(
            help="A folder, an s3:// or gs:// prefix, or a table whose --file-column holds URLs."
        ),
    ],
    output: Annotated[str, Option(help="The index's folder, or a PostgreSQL URL.")],
    model: options.Model = None,
    backbone: options.Backbone = None,
    image_size: options.ImageSize = None,
    regions: Annotated[
        bool | None,
        Option(
            "--regions/--no-regions",
            help="Store parts of each picture, for --box, --focus and --text. Default: as before, or yes.",
        ),
    ] = None,
    vocabulary: options.Vocabulary = None,
    table: options.Table = None,
    file_column: options.FileColumn = None,
    multiple: Annotated[
        str | None, Option(help="Columns whose cells hold several values, as in red; white.")
    ] = None,
    encoding: Annotated[
        str | None, Option(help="The table's text encoding. Default: utf-8.")
    ] = None,
    decimal: Annotated[
        str | None, Option(help="point or comma, for a table in which 1.200 could be either.")
    ] = None,
    precision: Annotated[
        str | None, Option(help="fp32, bf16 or auto. Default: auto, or fp32 for timm's backbones.")
    ] = None,
    skip_unreadable: options.SkipUnreadable = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Take another model or folder. What you gave is kept.")
    ] = False,
    ray: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Fetch and encode on this Ray cluster. local starts one."),
    ] = None,
    connections: Annotated[
        int, Option(min=1, max=4096, help="The most that are open to one host.")
    ] = 16,
    private_hosts: Annotated[
        bool,
        Option(
            "--private-hosts",
            help="Let a feed lead to private addresses, and redirect from https to http.",
        ),
    ] = False,
    device: options.Device = None,
) -> None:
    """Encode pictures once. Run it again to take in what has changed, or to mend the index."""
    from aspect_fsl import build_index
    from aspect_fsl.stores import is_url

    built = build_index(
        source,
        output,
        model=model,
        backbone=backbone,
        image_size=image_size,
        regions=regions,
        vocabulary=vocabulary,
        precision=precision,
        skip_unreadable=skip_unreadable,
        overwrite=overwrite,
        table=table,
        file_column=file_column,
        multiple=options.names(multiple),
        encoding=encoding,
        decimal=decimal,
        ray=ray,
        connections=connections,
        private_hosts=private_hosts,
        device=device,
    )
    # A URL may hold a password.
    print(plain(f"{'The collection' if is_url(output) else output} holds {len(built):,} images."))


def search(
    index: options.Index,
    query: Annotated[str | None, Argument(help="An image, or a file_name of the index.")] = None,
    examples: options.Examples = None,
    aspect: options.Aspect = None,
    values: options.Values = None,
    groups: options.Groups = None,
    applies_to: options.AppliesTo = None,
    text: options.Text = None,
    box: options.Box = None,
    focus: options.Focus = None,
    like: options.Like = None,
    dislike: options.Dislike = None,
    where: options.Where = None,
    change: options.Change = None,
    differ: options.Differ = None,
    top_k: Annotated[int, Option(min=1, help="How many images to list.")] = 10,
    offset: Annotated[int, Option(min=0, help="Skip so many, for a later page.")] = 0,
    min_score: options.MinScore = None,
    one_per: options.OnePer = None,
    exclude_query: Annotated[
        bool, Option("--exclude-query", help="Leave out the query, and with --one-per its repeats.")
    ] = False,
    exact: Annotated[
        bool, Option("--exact", help="Measure every picture of a large index.")
    ] = False,
    json: options.Json = False,
    plot: options.Plot = None,
    copy_to: Annotated[Path | None, Option(help="Copy the hits into this folder.")] = None,
    link: options.Link = False,
    device: options.Device = None,
) -> None:
    """Find images by words, or like a query in an aspect that you name or show.

    With no --aspect, --values, --example or --group it is plain similarity.
    """
    from aspect_fsl.data.listing import check_output
    from aspect_fsl.ingest.thumbnails import SMALL
    from aspect_fsl.model.basis import LOOK
    from aspect_fsl.search.served import ServedIndex
    from aspect_fsl.stores.batch import ADDED

    if link and not copy_to:
        raise BadParameter("--link needs --copy-to.")
    if plot:
        from aspect_fsl.evaluation import figures

        figures.check_figure_path(plot)
    gallery = ServedIndex(index, device=device)
    named = options.weighted(aspect)
    words = options.values(values)
    sets, wanted = options.groups(groups), options.where(where)
    roles = {"example": examples, "like": like, "dislike": dislike}
    roles |= {f"group {number}": each for number, each in enumerate(sets or (), start=1)}
    wishes = options.change(change) or {}
    roles |= {f"its {name}": [e] for name, e in wishes.items() if gallery.is_picture(e)}
    check_output(plot, query, *(e for each in roles.values() for e in each or ()), gallery.folder)
    search = partial(
        gallery.search,
        query,
        examples,
        aspect=named,
        values=words,
        text=text,
        like=like,
        dislike=dislike,
        where=wanted,
        exact=exact,
        box=(corners := options.box(box)),
        focus=focus,
        groups=sets,
        applies_to=applies_to,
        change=wishes,
        differ=differ,
        one_per=one_per,
        exclude_query=exclude_query,
    )
    hits = search(top_k=top_k, offset=offset, min_score=min_score)
    say_taken(gallery, named)
    say_taken(gallery, [*wishes, *(differ or ())], columns_first=True)
    for note in filter(None, map(gallery.taken_by_filter, wanted)):
        say(note)
    with warnings.catch_warnings(action="ignore"):
        shown: dict[str, Any] = {"groups": sets, "like": like, "dislike": dislike}
        readings = [] if named or words else gallery.readings(query, examples, **shown)
    way = "examples" if examples else "groups" if sets else "marks"
    has_words = bool((examples or sets) and gallery.config.vocabulary)
    read = readings[0] if readings and readings[0] != LOOK else None
    note = aspect_note(read, has_words, named, words, way)
    others = [
        *(f"{k} {e}" if f"its {k}" not in roles else f"the {k} of {e}" for k, e in wishes.items()),
        *(f"another {e}" for e in differ or ()),
    ]
    note += f", but with {' and '.join(others)}" * bool(others)

    def subject(picture: str | None) -> str:
        part = f'"{focus}" in ' if focus else "the box in " if box else ""
        given = [query and f"{part}{picture}", text and f'"{text}"', "the likes" if like else None]
        return " and ".join(each for each in given if each)

    if json:
        for hit in hits:
            print_json(hit)
        if note and hits:
            say(f"Ranked{note[1:]}.")
    elif hits:
        _print_hits(f"Most like {subject(query)}{note}", hits)
    if readings[1:]:
        say(f"The {way} also fit {' and '.join(readings[1:])}; choose one with --aspect.")
    if not hits:
        with warnings.catch_warnings(action="ignore"):
            say(_why_none(search(top_k=1) if offset or min_score else [], min_score, offset))
    if copy_to and hits:
        names = [hit["file_name"] for hit in hits]
        say_copied(gallery.copy_files(names, copy_to, link=link), copy_to, link)
    if plot:

        def stored(name: str) -> Path | bytes:
            """An added picture lies in no folder, and the folder may be on another machine."""
            picture = gallery.picture(Path(name).as_posix())
            there = picture.stamp != ADDED and (gallery.folder / name).exists()
            return gallery.folder / name if there else gallery.thumbnail(picture, SMALL)

        def file(picture: str) -> Path | bytes:
            return Path(picture) if Path(picture).exists() else stored(picture)

        ranked = [
            figures.Shown(
                stored(hit["file_name"]),
                f"score {hit['score']:.2f}",
                hit["file_name"],
                hit.get("box"),
            )
            for hit in figures.first_shown(hits)
        ]
        part = gallery.focus_box(query, focus) if query and focus else corners
        asked = [figures.Shown(file(query), "query", box=part)] if query else []
        asked += [
            figures.Shown(file(each), role) for role, given in roles.items() for each in given or ()
        ]
        title = f"Most like {subject('the query')}{note}"
        figures.save_figure(
            figures.ranking_figure(asked, ranked, title, gallery.config.background), plot
        )


def _why_none(best: list[dict[str, Any]], min_score: float | None, offset: int) -> str:
    if not best:
        return "No picture is left to be a hit; widen --where."
    if best[0]["score"] < (min_score or 0):
        return f"Nothing fits: the best hit scores {best[0]['score']:.2f}, below --min-score {min_score:g}."
    return f"There are no more hits after the first {offset:,}."


def _print_hits(title: str, hits: list[dict[str, Any]]) -> None:
    first = hits[0] if hits else {}
    columns, boxed = list(first.get("row", ())), "box" in first
    rows = [
        [
            f"{hit['score']:.2f}",
            f"{hit['distance']:.3f}",
            hit["file_name"],
            *([",".join(f"{each:g}" for each in hit["box"])] if boxed else []),
            *(_cell(hit["row"][each]) for each in columns[:SHOWN_COLUMNS]),
        ]
        for hit in hits
    ]
    print_table(
        title,
        ["score", "distance", "file", *["box"] * boxed, *map(plain, columns[:SHOWN_COLUMNS])],
        rows,
    )
    if len(columns) > SHOWN_COLUMNS:
        say("The table has more columns; --json gives them all.")


def _cell(value: str | list[str]) -> str:
    return textwrap.shorten(
        value if isinstance(value, str) else "; ".join(value), 24, placeholder="..."
    )


def copy(
    index: Annotated[str, Argument(help="What aspect-fsl index wrote.")],
    url: Annotated[
        str, Argument(help="postgresql://user@host/database, and after # a name for it.")
    ],
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the collection of that name.")
    ] = False,
) -> None:
    """Copy an index into PostgreSQL. The URL then serves in place of the index."""
    from aspect_fsl.search.build import copy_index

    print(f"Copied {len(copy_index(index, url, overwrite)):,} pictures.")
