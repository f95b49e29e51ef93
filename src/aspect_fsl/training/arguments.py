"""`TrainingArguments` with this project's defaults, from keywords or from flags."""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NoReturn

import torch
from transformers import HfArgumentParser, TrainingArguments

from aspect_fsl.encoding.devices import choose_device, cpu_is_asked_for
from aspect_fsl.model.errors import InputError

STEPS = 1500
COSTLY_STEPS = 600


class OneDeviceArguments(TrainingArguments):
    """With several GPUs and no launcher, the Trainer would split a batch's pictures and not its tasks."""

    @property
    def n_gpu(self) -> int:
        return min(1, super().n_gpu)


def training_arguments(
    costly: bool, output_dir: str, given: dict[str, Any], device: str | None = None
) -> TrainingArguments:
    if device and choose_device(device).index:
        raise InputError(
            f"Training takes the first GPU; to use {device}, set CUDA_VISIBLE_DEVICES."
        )
    on_cpu = (
        device == "cpu" if device else cpu_is_asked_for() or not torch.accelerator.is_available()
    )
    if unknown := given.keys() - {field.name for field in fields(TrainingArguments)}:
        raise InputError(f"Unknown setting {min(unknown)!r}; see aspect-fsl train --help.")
    strategy = given.get(
        "eval_strategy", "epoch" if given.get("save_strategy") == "epoch" else "steps"
    )
    interval = given.get("eval_steps", given.get("save_steps", 0.1))
    validates = strategy != "no" and given.get("save_strategy") != "no"
    defaults = {
        "max_steps": -1 if "num_train_epochs" in given else COSTLY_STEPS if costly else STEPS,
        "learning_rate": 2e-3 if costly else 5e-3,
        "lr_scheduler_type": "cosine",
        "warmup_steps": 0.1,
        "weight_decay": 0.1,
        "max_grad_norm": 1.0,
        "seed": 0,
        "eval_strategy": strategy,
        "save_strategy": strategy,
        "eval_steps": interval,
        "save_steps": interval,
        "logging_steps": 0.02,
        "save_total_limit": 2,
        "load_best_model_at_end": validates,
        "metric_for_best_model": "fsl_accuracy",
        "restore_callback_states_from_checkpoint": True,
        "use_cpu": on_cpu,
        "dataloader_pin_memory": False,
        "report_to": "none",
    }
    try:
        return OneDeviceArguments(
            **defaults | given, output_dir=output_dir, remove_unused_columns=False
        )
    except (ValueError, TypeError) as error:
        raise InputError(" ".join(str(error).split())) from error


class _Parser(HfArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see aspect-fsl train --help.")


def parse_flags(words: Sequence[str]) -> dict[str, Any]:
    """The `TrainingArguments` flags among these words, and as `data` the words that stand alone."""
    parser = _Parser(TrainingArguments, allow_abbrev=False, add_help=False)  # type: ignore[arg-type]
    parser.add_argument("data", nargs="*")
    for action in parser._actions:
        action.default = argparse.SUPPRESS
    found = vars(parser.parse_intermixed_args(words))
    data = found.pop("data", [])
    return found | ({"data": data if len(data) > 1 else data[0]} if data else {})
