"""The commands that put a model to work."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from aspect_fsl_cli import options
from aspect_fsl_cli.printing import aspect_note, print_json, print_table, say


def match(
    images: Annotated[list[str] | None, Argument(metavar="QUERY CANDIDATE...")] = None,
    examples: options.Examples = None,
    aspect: options.Aspect = None,
    values: options.Values = None,
    model: options.Model = None,
    tasks: Annotated[
        Path | None,
        Option(help='JSON Lines of {"query", "candidates", "examples"}, in place of images.'),
    ] = None,
    json: options.Json = False,
    plot: options.Plot = None,
    device: options.Device = None,
) -> None:
    """Rank candidates by their likeness to a query, in the aspect that the examples show.

    With no --example, --aspect or --values, four or more candidates serve as the examples too.
    """
    if tasks and (images or examples):
        raise BadParameter("give either images or --tasks, not both.")
    if tasks and plot:
        raise BadParameter("--plot draws one task; give its images in place of --tasks.")
    if not tasks and len(images or ()) < 2:
        raise BadParameter("give a query and at least one candidate, or --tasks FILE.")

    from aspect_fsl.data.listing import check_output
    from aspect_fsl.data.task_files import read_task_file
    from aspect_fsl.encoding.devices import placed_model
    from aspect_fsl.model.pipeline import AspectMatchingPipeline

    if plot:
        from aspect_fsl.evaluation import figures

        figures.check_figure_path(plot)
    check_output(plot, *images or (), *examples or ())
    query, *candidates = images or [""]
    asked = (
        read_task_file(tasks)
        if tasks
        else [{"query": query, "candidates": candidates, "examples": examples or None}]
    )
    loaded = placed_model(model, device)
    matcher = AspectMatchingPipeline(loaded, device=loaded.device)
    words: dict[str, Any] = {"aspect": options.weighted(aspect), "values": options.values(values)}
    asked = [task if task.keys() & words else words | task for task in asked]
    outputs = matcher.forward(matcher.preprocess(asked))
    for task, output, ranking in zip(asked, outputs, matcher.postprocess(outputs), strict=True):
        has_words = bool(loaded.config.vocabulary and task["examples"])
        note = aspect_note(output["aspect"], has_words, task.get("aspect"), task.get("values"))
        files = [task["candidates"][hit["index"]] for hit in ranking]
        if json:
            print_json(ranking)
            if note and not tasks:
                say(f"Ranked{note[1:]}.")
        else:
            rows = [
                [f"{hit['score']:.3f}", f"{hit['distance']:.3f}", file]
                for hit, file in zip(ranking, files, strict=True)
            ]
            print_table(
                f"Most like {task['query']}{note}", ["score", "distance", "candidate"], rows
            )
        if plot:
            ranked = [
                figures.Shown(file, f"score {hit['score']:.2f}", file)
                for hit, file in zip(figures.first_shown(ranking), files, strict=False)
            ]
            shown = [figures.Shown(query, "query")]
            shown += [figures.Shown(each, "example") for each in examples or ()]
            background = matcher.model.config.background
            figures.save_figure(
                figures.ranking_figure(shown, ranked, f"Most like the query{note}", background),
                plot,
            )


def classify(
    images: Annotated[
        list[str], Argument(metavar="IMAGE...", help="Pictures, or folders of them.")
    ],
    support: Annotated[
        Path | None, Option(help="Labelled images: a folder for each class, or a table.")
    ] = None,
    aspect: options.Aspect = None,
    values: options.Values = None,
    model: options.Model = None,
    label: Annotated[str | None, Option(help="The table's column of classes.")] = None,
    classifier: options.Classifier = None,
    encoding: options.Encoding = "utf-8",
    output: Annotated[
        Path | None, Option(help="Write a table in place of printing: .csv, .jsonl or .parquet.")
    ] = None,
    json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Label images with a taught --model, from a few labelled ones, or with an aspect's values."""
    import aspect_fsl
    from aspect_fsl.data.listing import check_output, list_folder
    from aspect_fsl.data.writing import check_suffix, write_rows

    def files_of(path: Path) -> list[str]:
        if not (found := list_folder(path)).images and found.others:
            raise found.no_images(path)
        found.report(path)
        return [str(path / each) for each in sorted(found.images)]

    if output:
        check_suffix(output, ".csv", ".jsonl", ".parquet")
        check_output(output, *images, support)
    images = [
        e for each in images for e in (files_of(Path(each)) if Path(each).is_dir() else [each])
    ]
    results = aspect_fsl.classify(
        images,
        support,
        model=model,
        label=label,
        classifier=classifier,
        encoding=encoding,
        device=device,
        aspect=options.weighted(aspect),
        values=options.values(values),
    )
    pairs = list(zip(images, results, strict=True))
    if output:
        write_rows(output, ["image", *results[0]], ([image, *own.values()] for image, own in pairs))
        say(f"Wrote {len(pairs):,} rows to {output}.")
    elif json:
        for image, result in pairs:
            print_json({"image": image, **result})
    else:
        rows = [
            [
                image,
                "(none fits)" if result["label"] is None else result["label"],
                f"{result['score']:.3f}",
            ]
            for image, result in pairs
        ]
        print_table("", ["image", "label", "score"], rows)
