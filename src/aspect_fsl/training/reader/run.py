"""A run that trains the reader's traversal. The encoder stays as it is, so an index takes the result."""

import os
import warnings
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from tqdm.auto import tqdm
from transformers import Trainer, TrainerCallback, TrainingArguments, set_seed
from transformers.trainer_callback import PrinterCallback, ProgressCallback

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.columns import column_problems
from aspect_fsl.encoding.devices import (
    from_every_process,
    is_main_process,
    keep_freed_memory,
    placed_model,
)
from aspect_fsl.encoding.features import embed_features, encode
from aspect_fsl.hub.model_card import reader_card
from aspect_fsl.model.basis import LEAST_PICTURES, SAMPLE
from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.model.evidence import EVIDENCE, reader_traversal
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.traversals import plug_in_module, traversal_named
from aspect_fsl.sources import Data, open_checked
from aspect_fsl.storage import naming_write_faults
from aspect_fsl.training import output
from aspect_fsl.training.arguments import training_arguments
from aspect_fsl.training.progress import Progress
from aspect_fsl.training.pushing import Pusher
from aspect_fsl.training.reader.draws import Draw, draw
from aspect_fsl.training.reader.galleries import Gallery, galleries
from aspect_fsl.training.reader.objective import LOSSES, Loss, ReaderObjective
from aspect_fsl.training.reader.report import reader_table, search_scores
from aspect_fsl.training.settings import Settings
from aspect_fsl.training.starting import name_backbones

SCHEDULE = {"max_steps": 1000, "learning_rate": 3e-3, "per_device_train_batch_size": 8}
# Each draw takes about 1 MB. A longer run meets them again.
MOST_DRAWS = 3000


def train_reader(
    data: Sequence[Data],
    output_dir: str | os.PathLike[str],
    named: AspectCTMModel | str | os.PathLike[str] | None,
    callbacks: Sequence[TrainerCallback],
    *,
    aspects: str | Sequence[str] | None = None,
    traversal: str = EVIDENCE,
    loss: str = "ranking",
    pretrained: bool = True,
    encoding: str = "utf-8",
    skip_unreadable: bool = False,
    precision: str = "auto",
    device: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> AspectCTMModel:
    """docs/extending.md explains the settings. `config.provenance["reader"]` is the report."""
    for name in options.keys() & vars(Settings()).keys():
        raise InputError(f"--{name.replace('_', '-')} does not apply to --reader; drop it.")
    check_names([str(loss)], LOSSES, "loss for --reader")
    module = None if traversal == EVIDENCE else plug_in_module(traversal_named(traversal))
    folder, fixed = Path(output_dir), {"save_strategy": "no", "eval_strategy": "no"}
    args = training_arguments(False, str(folder), SCHEDULE | options | fixed, device)
    pusher, args.push_to_hub = Pusher(args) if args.push_to_hub else None, False
    output.resume_point(folder, overwrite, resume=False)
    catalogs = [open_checked(each, encoding, skip_unreadable) for each in data]
    columns = _columns(catalogs, aspects.split(",") if isinstance(aspects, str) else aspects)
    model = placed_model(named, device).to(args.device).eval()
    config, start = model.config, model.reader_traversal
    set_seed(args.seed)
    changes: dict[str, Any] = {"reader_traversal": traversal, "reader_module": module}
    # A model that read examples by its mask alone goes on doing so.
    changes |= {} if start else {"blend": [1.0, 0.0]}
    (new := deepcopy(config)).update(changes)
    first = reader_traversal(new).to(args.device)
    if pretrained and start and config.reader_traversal == traversal:
        first.load_state_dict(start.state_dict())

    keep_freed_memory()
    every = [
        _galleries(model, *each, precision, args.seed)
        for each in zip(catalogs, columns, strict=True)
    ]
    count = min(
        MOST_DRAWS, max(args.max_steps, 8 * len(every)) * args.train_batch_size * args.world_size
    )
    draws = [
        draw(every, np.random.default_rng([args.seed, each]), with_points=traversal != EVIDENCE)
        for each in tqdm(
            range(count), "Drawing tasks", disable=not is_main_process(), mininterval=1
        )
    ]
    report = [
        {
            way: {"chance": e["chance"], "plain": e["plain"], "start": e["ours"]}
            for way, e in search_scores(own[0]).items()
        }
        for own in every
    ]

    def trained_on(some: list[Draw], tested: Sequence[int], key: str) -> None:
        model.reader_traversal = _trained(deepcopy(first), some, LOSSES[loss], args, callbacks)
        for place in tested:
            for way, scores in search_scores(every[place][0]).items():
                report[place][way][key] = scores["ours"]

    for place in range(len(every)):
        if others := [each for each in draws if each.collection != place]:
            trained_on(others, [place], "left_out")
    trained_on(draws, range(len(every)), "trained")
    if len(every) == 1:
        warnings.warn(
            "With one collection none can be left out, so the figures flatter; give several.",
            stacklevel=2,
        )

    names = [each.name for each in catalogs]
    names = [f"{e} {place + 1}" if names.count(e) > 1 else e for place, e in enumerate(names)]
    record = {
        "loss": loss,
        "steps": args.max_steps,
        "seed": args.seed,
        "processes": args.world_size,
    }
    record["collections"] = dict(zip(names, report, strict=True))
    earlier = config.provenance or {}
    revisions = earlier.get("revisions", {}) | name_backbones(model)
    config.update(changes | {"provenance": earlier | {"reader": record, "revisions": revisions}})
    config.update_version()
    model.bundled = False
    if args.should_save:
        with naming_write_faults(folder):
            card = reader_card(config, folder.resolve().name, reader_table(record))
            output.save_with_card(model, folder, card)
        if pusher:
            pusher.finish(model)
    from_every_process(None)
    return model


def _columns(catalogs: list[Catalog], wanted: Sequence[str] | None) -> list[np.ndarray]:
    """For each, the codes of those columns that it has and that can be aspects."""
    wanted = wanted and [fold(each) for each in wanted if each.strip()]
    check_names(wanted or (), sorted({name for each in catalogs for name in each.table}), "column")
    found = []
    for catalog in catalogs:
        own = [each for each in catalog.table if not wanted or each in wanted]
        problems = column_problems(catalog, own) if own else {}
        if len(catalog) < LEAST_PICTURES or not (usable := [e for e in own if e not in problems]):
            raise _nothing_to_learn(catalog)
        found.append(catalog.codes(usable))
    return found


def _nothing_to_learn(catalog: Catalog) -> InputError:
    return InputError(
        f"{catalog.name} has no aspect to train the reader on; it needs {LEAST_PICTURES} pictures, and "
        "class folders or a column in which at least two values have three pictures each."
    )


@torch.no_grad()
def _galleries(
    model: AspectCTMModel, catalog: Catalog, columns: np.ndarray, precision: str, seed: int
) -> list[Gallery]:
    ids = np.sort(np.random.default_rng(seed).permutation(len(catalog))[: 2 * SAMPLE])
    embeddings = embed_features(model, encode(model, catalog.subset(ids), precision))
    if not (found := list(galleries(model, embeddings, columns[ids], seed))):
        raise _nothing_to_learn(catalog)
    return found


def _trained(
    traversal: nn.Module,
    draws: list[Draw],
    loss: Loss,
    args: TrainingArguments,
    callbacks: Sequence[TrainerCallback],
) -> nn.Module:
    """A traversal that has no weights is only tested."""
    if list(traversal.parameters()):
        objective = ReaderObjective(traversal.train(), draws, loss)
        trainer = Trainer(objective, args, lambda places: {"places": places}, range(len(draws)))
        for stock in (PrinterCallback, ProgressCallback):
            trainer.remove_callback(stock)
        for callback in [*callbacks, *[Progress()] * (not args.disable_tqdm)]:
            trainer.add_callback(callback)
        trainer.train()
    return traversal.eval()
