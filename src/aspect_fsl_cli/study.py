"""The command that runs a study."""

import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aspect_fsl_cli import options
from aspect_fsl_cli.pages import PAGE_PORT, Host, Password, Port
from aspect_fsl_cli.printing import plain, say

QUESTIONS = 300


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
    adaptive: Annotated[
        bool, Option("--adaptive", help="In a new study, choose the questions that teach most.")
    ] = False,
    instruction: Annotated[
        str | None,
        Option(help="What participants read before they start. Repeating it undoes no edit."),
    ] = None,
    id_parameter: Annotated[
        str,
        Option(
            help="The parameter of the link that holds a participant's id, such as PROLIFIC_PID."
        ),
    ] = "participant",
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
    from aspect_fsl import AspectCTMModel
    from aspect_fsl.data.answer_store import AnswerStore
    from aspect_fsl.data.listing import check_output
    from aspect_fsl.data.study_pictures import keep_fingerprints, locate
    from aspect_fsl.encoding.devices import placed_model
    from aspect_fsl.sources import open_checked
    from aspect_fsl.study import virtual
    from aspect_fsl.study.instruction import apply_flag
    from aspect_fsl.study.learning import QuickLearner
    from aspect_fsl.study.questions import new_study
    from aspect_fsl.study.turns import length

    check_output(export, answers, data)
    if export and not simulate:
        print(plain(f"Wrote {AnswerStore(answers).export(export):,} answers to {export}."))
        return
    store = AnswerStore(answers) if answers.exists() else None
    # A study that has begun goes on without a picture that is gone.
    catalog = open_checked(data, encoding, skip_unreadable or bool(store))
    if store is None:
        shape = {
            "form": form,
            "aspects": options.names(aspects),
            "model": model,
            "seed": seed,
            "device": device,
        }
        store = new_study(answers, catalog, questions or simulate or QUESTIONS, adaptive, **shape)
    elif form or questions or aspects or (adaptive and "pool_start" not in store.settings):
        say(f"{answers} keeps the {length(store):,} questions that it was made with.")
    keep_fingerprints(store, catalog, ids := locate(store, catalog))
    learner = QuickLearner(
        store,
        catalog,
        ids,
        lambda: placed_model(model or AspectCTMModel.from_backbone(), device),
    )
    if notice := apply_flag(store, instruction):
        say(notice)
    chooses = "pool_start" in store.settings
    if simulate:
        answered = virtual.simulate(store, simulate, error_rate, seed, learner if chooses else None)
        print(f"The virtual participant has answered {answered:,} questions.")
        if export:
            store.export(export)
        return

    from aspect_fsl.web import serving
    from aspect_fsl.web.guard import Access
    from aspect_fsl.web.login import derived
    from aspect_fsl.web.study import study_app

    listener, address = serving.listen(host, port, PAGE_PORT)
    key = store.settings["key"]
    # The same at each start, since participants hold links to it.
    access = Access(password or derived(key, "participants"), in_address=not password)
    page = study_app(learner, access, id_parameter)
    print(f"Open {address}{access.query} in a browser. Ctrl-C stops the server.")
    print(f"Your overview, not for participants: {address}overview{access.query}#{key}", flush=True)
    if chooses:
        threading.Thread(target=learner.keep_choosing, daemon=True).start()
    serving.run(page, listener)
