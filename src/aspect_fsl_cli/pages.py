"""The commands that serve a page."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from aspect_fsl_cli import options
from aspect_fsl_cli.printing import plain, say

QUESTIONS = 300
Host = Annotated[str, Option(help="The address to listen on. 0.0.0.0 lets other machines in.")]
Port = Annotated[
    int | None, Option(min=1, max=65535, help="Default: the first free one from 7860.")
]
Password = Annotated[
    str | None, Option(envvar="ASPECT_FSL_PASSWORD", help="Ask for this before showing anything.")
]


def study(
    data: Annotated[
        str, Argument(help="A folder of images, with or without a table, or aspect-shapes.")
    ],
    answers: Annotated[Path, Option(help="The study's file. If it exists, the study goes on.")],
    form: Annotated[
        str | None, Option(help="match (the default with a table) or odd-one-out.")
    ] = None,
    questions: Annotated[
        int | None, Option(min=1, max=100_000, help=f"In a new study. Default: {QUESTIONS}.")
    ] = None,
    aspects: options.Aspects = None,
    model: Annotated[
        str | None,
        Option(help="Proposes questions where there is no table. Default: a frozen ResNet-18."),
    ] = None,
    seed: Annotated[int, Option(min=0, help="For the questions and the virtual participant.")] = 0,
    simulate: Annotated[
        int | None,
        Option(min=1, max=100_000, help="Serve nothing: a virtual participant answers so many."),
    ] = None,
    error_rate: Annotated[float, Option(min=0, max=1, help="Of the virtual participant.")] = 0.0,
    export: Annotated[
        Path | None, Option(help="Serve nothing: write the answers as .csv or .jsonl.")
    ] = None,
    encoding: options.Encoding = "utf-8",
    skip_unreadable: options.SkipUnreadable = False,
    host: Host = "127.0.0.1",
    port: Port = None,
    password: Password = None,
    device: options.Device = None,
) -> None:
    """Collect people's forced choices in a browser, to train on."""
    from aspect_fsl.data.answer_store import AnswerStore
    from aspect_fsl.data.listing import check_output
    from aspect_fsl.sources import open_checked
    from aspect_fsl.study import virtual
    from aspect_fsl.study.questions import make_questions

    check_output(export, answers, data)
    if not (simulate or export):
        from aspect_fsl.app import serving, study_page
    if export and not simulate:
        print(plain(f"Wrote {AnswerStore(answers).export(export):,} answers to {export}."))
        return
    store = AnswerStore(answers) if answers.exists() else None
    catalog = open_checked(data, encoding, skip_unreadable)
    if store is None:
        made = make_questions(
            catalog,
            questions or simulate or QUESTIONS,
            form,
            options.names(aspects),
            model,
            seed,
            device,
        )
        store = AnswerStore.create(answers, catalog, made)
    elif form or questions or aspects or model:
        say(f"{answers} keeps the {len(store.questions):,} questions that it was made with.")
    if simulate:
        answered = virtual.simulate(store, simulate, error_rate, seed)
        print(f"The virtual participant has answered {answered:,} questions.")
        if export:
            store.export(export)
    else:
        serving.serve(study_page.study_page(store, catalog), host, port, password, uploads=False)


def app(
    model: options.Model = None,
    index: Annotated[Path | None, Option(help="Search this index, with its own model.")] = None,
    host: Host = "127.0.0.1",
    port: Port = None,
    password: Password = None,
    device: options.Device = None,
) -> None:
    """Try a model or an index in a browser."""
    if model and index:
        raise BadParameter("give either --model or --index, not both.")

    from aspect_fsl import Index, InputError
    from aspect_fsl.app import samples, serving, try_page
    from aspect_fsl.features.devices import placed_model
    from aspect_fsl.shapes.builder import NAME
    from aspect_fsl.sources import is_generated, open_catalog, training_data

    gallery = Index(index, device=device) if index else None
    loaded = gallery.model if gallery else placed_model(model, device)
    shown = samples.samples_for(loaded.config, None)
    # Samples are a courtesy: without the collection, or with a faulty one, drawn shapes stand in.
    with suppress(InputError):
        data = gallery.folder if gallery else training_data(loaded)
        if data != NAME and not is_generated(data):
            shown = samples.samples_for(loaded.config, open_catalog(data))
    serving.serve(try_page.try_page(loaded, gallery, shown), host, port, password, uploads=True)
