"""The commands that build data, train and evaluate."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Option

from aspect_fsl_cli import options
from aspect_fsl_cli.printing import print_json, print_report, print_table, say

PASS_UNKNOWN_FLAGS = {"allow_extra_args": True, "ignore_unknown_options": True}
# The arguments of evaluate that serve only one of its two jobs.
FOR_INDEXES = ("by", "queries", "holdout")
FOR_MODELS = (
    *("data", "config", "num_examples", "label", "answers", "ways", "shots", "episodes"),
    *("classifier", "skip_unreadable", "precision"),
)


def demo(context: Context) -> None:
    """Draw the shapes, train on them, print the test table and save a figure of an episode.

    It leaves ./aspect-shapes and runs/demo, and accepts the flags of train.
    """
    from aspect_fsl.training.demo import run_demo

    group: Any = context.find_root().command
    words = ["--output-dir", "runs/demo", *context.args]
    given = _training_options(group.commands["train"].make_context("train", words))
    report, figure = run_demo(**given)
    print_report(report)
    print(f"The model is in {figure.parent}. See an episode with its distances in {figure}.")


def dataset(
    folder: Annotated[Path, Argument(help="Where to write it.")] = Path("aspect-shapes"),
    seed: Annotated[int, Option(min=0, help="The same seed gives the same episodes.")] = 0,
) -> None:
    """Write the shapes data set, for load_dataset."""
    from aspect_fsl import write_shapes

    print(f"Wrote {write_shapes(folder, seed)}.")


def train(
    context: Context,
    output_dir: Annotated[Path, Option(help="Where the model goes.")],
    aspects: options.Aspects = None,
    label: Annotated[
        str | None,
        Option(
            help="Train on this column's classes, and keep them. A folder per class gives the column label."
        ),
    ] = None,
    answers: options.Answers = None,
    self_supervised: Annotated[
        bool, Option("--self-supervised", help="Learn from changes to the pictures, with no table.")
    ] = False,
    reader: Annotated[
        bool,
        Option("--reader", help="Train only the reader's traversal, on several labelled DATA."),
    ] = False,
    collections: Annotated[
        int | None, Option(help="Sets of 32 pictures to make. Default: 300, or 2400 for generated.")
    ] = None,
    bins: options.Bins = None,
    holdout: Annotated[
        str | None, Option(help="A column whose values are split whole, such as the photo session.")
    ] = None,
    table: options.Table = None,
    file_column: options.FileColumn = None,
    encoding: options.Encoding = "utf-8",
    skip_unreadable: options.SkipUnreadable = False,
    backbone: Annotated[
        str | None,
        Option(
            help="A timm model, a SigLIP, CLIP or DINOv2 repository, cnn4 or cnn6. "
            "Default: resnet18.a1_in1k."
        ),
    ] = None,
    pretrained: Annotated[bool, Option(help="Start from the backbone's published weights.")] = True,
    fine_tune: Annotated[bool, Option(help="Train the backbone too.")] = False,
    traversal: Annotated[
        str | None, Option(help="spread (the default), deepset, the thesis's ctm, or a plug-in's.")
    ] = None,
    pooling: Annotated[
        str | None, Option(help="detailed (the default), moments, mean, or none for the last map.")
    ] = None,
    stages: Annotated[
        str | None, Option(help="Pool all of the backbone's stages, or the last.")
    ] = None,
    image_size: Annotated[int | None, Option(help="Default: 224, or 112 with --fine-tune.")] = None,
    background: Annotated[
        str | None, Option(help="The colour behind transparency. Default: white.")
    ] = None,
    views: Annotated[
        int | None, Option(help="Average 1 to 9 slightly moved copies of each picture.")
    ] = None,
    dropout: Annotated[float | None, Option(min=0, max=0.9, help="On pooled features.")] = None,
    loss: Annotated[
        str | None,
        Option(
            help="gallery (the default), triangle, tuplet or triplet. With --label: matching (the default), "
            "prototype, contrastive, triplet, quadruplet, lifted, angular, cosine-softmax or batch-hard. "
            "With --reader: ranking (the default), gallery or tuplet."
        ),
    ] = None,
    margin: Annotated[
        float | None, Option(min=0, help="Of the triplet, quadruplet and lifted losses.")
    ] = None,
    mining: Annotated[
        str | None,
        Option(help="For --loss triplet: all, hard-positive, hard-negative, hard or semi-hard."),
    ] = None,
    classes_per_batch: Annotated[int | None, Option(help="P. Default: 32.")] = None,
    images_per_class: Annotated[int | None, Option(help="K. Default: 4.")] = None,
    augment: Annotated[
        bool, Option("--augment", help="Turn, shear, shift and bend pictures a little.")
    ] = False,
    symmetries: Annotated[
        bool,
        Option("--symmetries", help="Quarter turns and mirror images count as further classes."),
    ] = False,
    preset: Annotated[
        str | None, Option(help="thesis: its settings, which other flags override.")
    ] = None,
    patience: Annotated[
        int | None,
        Option(min=0, help="Stop after so many validations without gain; 0 never stops."),
    ] = None,
    backbone_lr_scale: Annotated[
        float | None, Option(min=0, help="A pretrained backbone's share of the learning rate.")
    ] = None,
    model: Annotated[
        str | None, Option(help="A checkpoint to start from, or default. Else: a new model.")
    ] = None,
    weight_free: Annotated[
        bool, Option(help="Add the weight-free term after training, if it validates better.")
    ] = True,
    seeds: Annotated[
        int, Option(min=1, help="Train with so many seeds, and report mean and deviation.")
    ] = 1,
    precision: options.Precision = "auto",
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    resume: Annotated[bool, Option("--resume", help="Go on from the last checkpoint.")] = False,
) -> None:
    """Train on DATA: a folder of images, a Hub data set, generated, or by default the shapes.

    Any flag of transformers' TrainingArguments is accepted too, such as --max-steps,
    --learning-rate, --seed or --report-to.
    """
    import aspect_fsl
    from aspect_fsl.encoding.devices import is_main_process
    from aspect_fsl.training.reader.report import reader_table

    trained = aspect_fsl.train(**_training_options(context))
    if is_main_process():
        provenance = trained.config.provenance or {}
        if reader:
            print_table(**vars(reader_table(provenance["reader"])))
        else:
            print_report(provenance["results"])
        say(f"The model is in {output_dir}.")
        if not reader and (kept := provenance["results"].get("kept_classes")):
            whole = kept["held_out_whole"]
            note = f" It learned the {whole:,} held-out ones after their test." if whole else ""
            say(
                f"It keeps its {kept['classes']:,} classes.{note} "
                f"Try: aspect-fsl classify IMAGE --model {output_dir}"
            )


def _given(context: Context) -> dict[str, Any]:
    source: Any = context.get_parameter_source
    return {name: value for name, value in context.params.items() if source(name).name != "DEFAULT"}


def _training_options(context: Context) -> dict[str, Any]:
    """The flags that were given, so that the package's defaults hold for the rest."""
    from aspect_fsl.training.arguments import parse_flags

    return _given(context) | parse_flags(context.args)


def evaluate(
    context: Context,
    model: Annotated[
        str,
        Argument(
            metavar="INDEX_OR_MODEL",
            help="An index, a training run's folder, a Hub repository, default or light.",
        ),
    ],
    data: Annotated[str | None, Argument(help="Default: what the run was trained on.")] = None,
    config: Annotated[
        str | None, Option(help="Of the shapes: episodes-unseen (the default) or episodes-novel.")
    ] = None,
    aspects: options.Aspects = None,
    num_examples: Annotated[
        int | None, Option(min=1, help="Examples in each task. Default: 4.")
    ] = None,
    label: Annotated[str | None, Option(help="Test N-way K-shot on this column's classes.")] = None,
    answers: options.Answers = None,
    ways: Annotated[int | None, Option(min=2, help="N. Default: 5.")] = None,
    shots: Annotated[int | None, Option(min=1, help="K. Default: 1.")] = None,
    episodes: Annotated[int | None, Option(min=2, help="Of N classes each. Default: 1000.")] = None,
    classifier: options.Classifier = None,
    by: Annotated[
        str | None, Option(help="Ways to test, as plain,values,few-labels. Default: all.")
    ] = None,
    queries: Annotated[
        int | None, Option(min=2, help="For each column and way. Default: 100.")
    ] = None,
    holdout: Annotated[
        str | None,
        Option(help="A column, such as product, in which no hit may equal the query."),
    ] = None,
    seed: Annotated[int, Option(min=0, help="For sampling the tasks.")] = 0,
    table: options.Table = None,
    file_column: options.FileColumn = None,
    encoding: options.Encoding = "utf-8",
    skip_unreadable: options.SkipUnreadable = False,
    precision: options.Precision = "auto",
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Score the ways of searching an index on your --table, or test a model on images it has not seen.

    An index is held against stock SigLIP, which encodes the pictures once more.
    """
    from aspect_fsl.data.listing import is_index
    from aspect_fsl.stores import is_url

    of_index = is_url(model) or is_index(Path(model))
    for name in FOR_MODELS if of_index else FOR_INDEXES:
        if name in _given(context):
            flag = "DATA" if name == "data" else f"--{name.replace('_', '-')}"
            raise BadParameter(
                f"{flag} is for {'a model' if of_index else 'an index'}; leave it out."
            )
    if of_index:
        from aspect_fsl.evaluation.index_report import QUERIES, evaluate_index, index_tables

        report = evaluate_index(
            model,
            table,
            aspects=options.names(aspects),
            by=options.names(by),
            holdout=holdout,
            queries=queries or QUERIES,
            seed=seed,
            file_column=file_column,
            encoding=encoding,
            device=device,
        )
        if json:
            return print_json(report)
        for each in index_tables(report):
            print_table(each.title, each.header, each.rows)
        return say(
            f"Among {report['pictures']:,} pictures. The simple methods use {report['stock']}."
        )

    from aspect_fsl import evaluate_model

    report = evaluate_model(
        model,
        data,
        config=config,
        aspects=options.names(aspects),
        num_examples=num_examples,
        label=label,
        answers=answers,
        ways=ways,
        shots=shots,
        episodes=episodes,
        classifier=classifier,
        seed=seed,
        encoding=encoding,
        skip_unreadable=skip_unreadable,
        precision=precision,
        device=device,
        table=table,
        file_column=file_column,
    )
    (print_json if json else print_report)(report)
