"""A training run, from data to a tested and saved model."""

import os
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from transformers import TrainerCallback, TrainingArguments, set_seed

from aspect_fsl.data.bins import bin_edges, binned
from aspect_fsl.data.joining import TableFile
from aspect_fsl.encoding.devices import (
    from_every_process,
    keep_freed_memory,
    placed_model,
    resolve_precision,
)
from aspect_fsl.evaluation.evaluator import evaluate_model
from aspect_fsl.evaluation.scoring import measure
from aspect_fsl.evaluation.summary import MEASURES
from aspect_fsl.hub.model_card import model_card
from aspect_fsl.model.backbones import check_backbone
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.shapes.builder import NAME
from aspect_fsl.sources import Data, is_generated, note_data, open_checked
from aspect_fsl.storage import naming_write_faults
from aspect_fsl.training import output, starting
from aspect_fsl.training.arguments import training_arguments
from aspect_fsl.training.calibration import Weights, fit_temperature, keep_the_better
from aspect_fsl.training.pushing import Pusher
from aspect_fsl.training.reader.run import train_reader
from aspect_fsl.training.recipes import Recipe, choose_recipe
from aspect_fsl.training.settings import PRESETS, Settings, split_options
from aspect_fsl.training.trainer import AspectTrainer, Learner


def train(
    data: Data | list[Data] = NAME,
    *,
    output_dir: str | os.PathLike[str],
    model: AspectCTMModel | str | os.PathLike[str] | None = None,
    callbacks: Sequence[TrainerCallback] | None = None,
    seeds: int = 1,
    reader: bool = False,
    **options: Any,
) -> AspectCTMModel:
    """Train a model, test it, and save it in `output_dir`.

    Args:
        data: A folder of images, a `datasets.Dataset` or `DatasetDict`, or a data set on the Hub.
        model: A model to train in place, or a checkpoint to start from. Default: a new one.
        callbacks: For the `Trainer`.
        seeds: Train so many times, from `seed` upward. The further runs go into `seed-N/`.
        reader: Train the reader's traversal alone, on a list of labelled collections. `model` is then
            the default one if omitted, and `config.provenance["reader"]` is the report.
        options: The flags of `aspect-fsl train`, with underscores, `TrainingArguments` included.
            `loss` may also be a function of distances (tasks, candidates) and answers (tasks,).

    Returns:
        The best model by validation accuracy. `config.provenance["results"]` is its test report.
    """
    if seeds < 1:
        raise InputError(f"--seeds must be at least 1, not {seeds}.")
    if reader:
        if seeds > 1:
            raise InputError(
                "--seeds does not apply to --reader; run it again with another --seed."
            )
        if data == NAME or data == []:
            raise InputError("--reader learns from labelled collections; name several as DATA.")
        every = list(data) if isinstance(data, list | tuple) else [data]
        return train_reader(every, output_dir, model, callbacks or (), **options)
    if isinstance(data, list | tuple):
        raise InputError("Only --reader trains on several collections; add it, or give one DATA.")
    folder = Path(output_dir)
    given = None if model is None else placed_model(model, options.get("device"))
    options |= starting.options_of(given, options) if given else {}
    kind = choose_recipe(options, is_generated(data))
    settings, rest = split_options(options, kind.defaults)
    kind.check(settings)
    batch = {"per_device_train_batch_size": kind.batch_size(settings)}
    args = training_arguments(settings.costly, str(folder), batch | rest, settings.device)
    pusher = Pusher(args) if args.push_to_hub else None
    args.push_to_hub = False
    precision = resolve_precision(settings.precision, args.device)
    checkpoint = output.resume_point(folder, settings.overwrite, _resume_flag(settings, args))
    check_backbone(settings.backbone)
    others = {
        seed: _further_run(data, folder, given, callbacks, options | {"seed": seed})
        for seed in range(args.seed + 1, args.seed + seeds)
    }

    set_seed(args.seed)
    keep_freed_memory()
    table = TableFile.given(settings.table, settings.file_column)
    catalog = open_checked(data, settings.encoding, settings.skip_unreadable, table=table)
    edges = bin_edges(catalog, settings.bins)
    cut = binned(catalog, edges)
    begun = output.config_of(checkpoint) if checkpoint else {}
    seen = given.seen_images.cpu().numpy() if given else ()
    recipe = kind.for_catalog(cut, settings)(
        cut, settings, args.seed, begun.get("provenance"), seen
    )
    blend = given.config.blend if given else None
    model, trained = starting.first_model(recipe, given)
    if not settings.trains_backbone:
        decided = {*options, *PRESETS.get(str(settings.preset), ())}
        decided |= {"max_steps"} if "num_train_epochs" in decided else set()
        for name, value in recipe.schedule().items():
            if name not in decided:
                setattr(args, name, value)
    earlier = (model.config.provenance or {}).get("revisions", {})
    provenance = _record(model, recipe, args)
    provenance |= {"bins": edges} if edges else {}
    if checkpoint:
        _check_same_run(checkpoint, model)
    # A backbone that an earlier run fine-tuned is no longer the published one, but stems from it.
    provenance["revisions"] = earlier | starting.name_backbones(model, begun.get("published"))
    inputs = starting.prepare_inputs(model.to(args.device), recipe, adapt=not trained)
    start = Weights.of(model, blend, settings.trains_backbone) if model.reader_traversal else None

    if args.should_save and not checkpoint:
        output.clear_checkpoints(folder)
    from_every_process(None)
    learner = Learner(model, recipe.objective(model), recipe.settings)
    trainer = AspectTrainer(learner, args, recipe, inputs)
    for callback in [*(callbacks or ()), *filter(None, [pusher])]:
        trainer.add_callback(callback)
    trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)

    model.requires_grad_(True).eval()
    tasks = trainer.validation
    with torch.no_grad():
        if start:
            keep_the_better(model, start, trainer.validation_features, tasks)
        features = trainer.validation_features()
        recipe.calibrate(model, features, tasks)
        distances = measure(model, model.head(features), tasks)
    model.config.temperature = fit_temperature(distances, tasks)
    provenance["training"]["steps"] = trainer.state.global_step
    # The model's record of its bins is what cuts the columns for its test.
    tested = recipe.pictures if recipe.pictures is not recipe.catalog else catalog
    report = provenance["results"] = evaluate_model(
        model, tested, answers=settings.answers, encoding=settings.encoding, precision=precision
    )
    report |= recipe.finish(model, trainer.embed)
    if others:
        report["seeds"] = _over_seeds({args.seed: report} | others)
    if args.should_save:
        with naming_write_faults(folder):
            trainer.save_state()
            note_data(folder, data, table)
            output.save_with_card(model, folder, model_card(model.config, folder.resolve().name))
        if pusher:
            pusher.finish(model)
    return model


def _further_run(
    data: Data, folder: Path, model: AspectCTMModel | None, callbacks: Any, options: dict[str, Any]
) -> dict[str, Any]:
    """The test report of one more seed. A run that is resumed keeps those that had ended."""
    own = folder / f"seed-{options['seed']}"
    options = deepcopy(options) | {"push_to_hub": False}
    resumed = options.pop("resume_from_checkpoint", None) or options.get("resume")
    if resumed and (own / "config.json").exists():
        return output.config_of(own)["provenance"]["results"]
    options["resume"] = bool(resumed)
    trained = train(data, output_dir=own, model=deepcopy(model), callbacks=callbacks, **options)
    return (trained.config.provenance or {})["results"]


def _over_seeds(reports: dict[int, dict[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {"seeds": list(reports)}
    for key in (f"{name}_accuracy" for name in MEASURES):
        if each := [report[key] for report in reports.values() if key in report]:
            found[key] = {"mean": mean(each), "deviation": stdev(each), "each": each}
    return found


def _resume_flag(settings: Settings, args: TrainingArguments) -> bool | str:
    given = args.resume_from_checkpoint
    if str(given).lower() in ("true", "false", "none"):
        return settings.resume or str(given).lower() == "true"
    return str(given)


def _record(model: AspectCTMModel, recipe: Recipe, args: TrainingArguments) -> dict[str, Any]:
    settings = recipe.settings
    model.seen_images = torch.from_numpy(np.union1d(recipe.seen(), model.seen_images.cpu()))
    model.config.num_seen_images = len(model.seen_images)
    model.config.provenance = {
        "data": recipe.catalog.name,
        "seed": args.seed,
        "images": {name: len(ids) for name, ids in recipe.splits.items()},
        **recipe.record,
        "training": {
            "pretrained": settings.starts_pretrained,
            "fine_tuned": settings.trains_backbone,
            "preset": settings.preset,
            "loss": settings.loss_name,
            "learning_rate": args.learning_rate,
            "batch_size": args.train_batch_size
            * args.gradient_accumulation_steps
            * args.world_size,
            "processes": args.world_size,
        },
    }
    return model.config.provenance


def _check_same_run(checkpoint: Path, model: AspectCTMModel) -> None:
    """Resuming with other data or another seed would mix the splits of two runs."""

    def identity(config: dict[str, Any]) -> dict[str, Any]:
        provenance = config["provenance"]
        names = ("backbone", "traversal", "pooling", "stages", "image_size", "num_seen_images")
        return {
            **{name: config[name] for name in names},
            **{
                name: provenance.get(name)
                for name in ("data", "seed", "aspects", "label", "bins", "holdout", "collections")
            },
            **{name: provenance["training"][name] for name in ("fine_tuned", "loss")},
        }

    before = identity(output.config_of(checkpoint))
    for name, value in identity(model.config.to_dict()).items():
        if before[name] != value:
            raise InputError(
                f"{checkpoint} was trained with {name} {before[name]}, not {value}; resume with the "
                "same data and flags, or start anew with --overwrite."
            )
    with safe_open(checkpoint / "model.safetensors", "pt") as weights:
        if not torch.equal(weights.get_tensor("seen_images"), model.seen_images.cpu()):
            raise InputError(
                f"{checkpoint} was trained on other pictures than this run's splits give; resume with the "
                "same data, or start anew with --overwrite."
            )
