"""The commands that teach an aspect from a few labels, and hand it on."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from aspect_fsl_cli import options
from aspect_fsl_cli.printing import plain, print_expectation, print_json, print_table, say_taken


def fit(
    data: Annotated[
        str, Argument(help="A folder for each value, a folder with a table, or a Hub data set.")
    ],
    output: Annotated[Path, Option(help="The folder to save the model in.")],
    label: Annotated[str | None, Option(help="The table's column of labels.")] = None,
    unlabelled: Annotated[
        str | None, Option(help="A folder with more pictures of the collection. They help.")
    ] = None,
    values: options.Values = None,
    ordered: options.Ordered = False,
    name: Annotated[str | None, Option(help="The aspect's name. Default: the column's.")] = None,
    model: options.Model = None,
    table: options.Table = None,
    file_column: options.FileColumn = None,
    encoding: options.Encoding = "utf-8",
    device: options.Device = None,
) -> None:
    """Teach a model from one or more labelled pictures of each value. It needs no index."""
    import aspect_fsl
    from aspect_fsl.model.saving import check_folder

    check_folder(output)
    taught = aspect_fsl.fit(
        data,
        label,
        unlabelled=unlabelled,
        values=options.values(values),
        ordered=ordered,
        name=name,
        model=model,
        table=table,
        file_column=file_column,
        encoding=encoding,
        device=device,
    )
    _save(taught, output)


def _save(model: Any, folder: Path) -> None:
    model.save_pretrained(folder)
    aspect = model.taught_aspect()
    values = f", with {len(aspect.labels):,} values" if aspect.labels else ""
    print(plain(f"Wrote the model to {folder}{values}."))
    if aspect.sorting and (counts := aspect.record.get("counts")):
        rows = [[each, f"{counts.get(each, 0):,}"] for each in aspect.sorting.values]
        print_table("", ["value", "labelled pictures"], rows)
    print_expectation(aspect.record.get("quality") or {})


def suggest(
    index: options.Index,
    aspect: Annotated[
        str | None, Option(help="The aspect that has some labels. Without it, those to begin with.")
    ] = None,
    count: Annotated[int, Option(help="How many pictures.")] = 10,
    json: options.Json = False,
    device: options.Device = None,
) -> None:
    """List the pictures whose labels would teach the most, the most useful first."""
    from aspect_fsl.search.index import Index

    for name in Index(index, device=device).suggest(aspect, count=count):
        print_json({"file_name": name}) if json else print(plain(name))


def export(
    source: Annotated[
        str, Argument(metavar="INDEX|MODEL", help="An index, or with --onnx also a taught model.")
    ],
    aspect: options.Aspect = None,
    output: Annotated[
        Path | None, Option(help="Write each picture's vector here: .parquet or .jsonl.")
    ] = None,
    as_model: Annotated[
        Path | None, Option(help="Save the aspect in this folder, as a small model.")
    ] = None,
    onnx: Annotated[Path | None, Option(help="Write one file that ONNX Runtime runs.")] = None,
    int8: Annotated[bool, Option("--int8", help="With 8-bit weights in that file.")] = False,
    device: options.Device = None,
) -> None:
    """Hand an aspect on: as vectors for any database, as a small model, or as an ONNX file.

    With no --aspect, an index gives plain similarity.
    """
    if not (output or as_model or onnx):
        raise BadParameter("give --output, --as-model or --onnx.")
    if int8 and not onnx:
        raise BadParameter("--int8 needs --onnx.")
    named: Any = options.weighted(aspect)
    if (as_model or onnx) and isinstance(named, dict):
        raise BadParameter("a model has one --aspect; save the mix first, with aspect-fsl aspects.")

    from aspect_fsl.model.saving import check_folder
    from aspect_fsl.search.collection import is_index
    from aspect_fsl.search.served import ServedIndex

    if as_model:
        check_folder(as_model)
    if output or as_model or is_index(source):
        gallery = ServedIndex(source, device=device)
        if output:
            _report(gallery.export(output, aspect=named), output)
        model: Any = gallery.as_model(named) if as_model or onnx else None
        say_taken(gallery, named)
    else:
        from aspect_fsl.model.loading import load_model

        model = load_model(source)
        model = model.with_taught({named: model.taught_aspect(named)}) if named else model
    if as_model:
        _save(model, as_model)
    if onnx:
        from aspect_fsl.hub.onnx_export import export_onnx

        export_onnx(model, onnx, int8)
        print(plain(f"Wrote {onnx}, {onnx.stat().st_size / 1e6:,.0f} MB."))


def _report(found: dict[str, Any], output: Path) -> None:
    print(plain(f"Wrote {found['pictures']:,} vectors of length {found['length']} to {output}."))
    if not found["exact"]:
        print(f"They approximate the aspect. Measured recall at 10: {found['recall']:.2f}.")
