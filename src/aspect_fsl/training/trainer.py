"""The `Trainer` subclass, and the module that it trains."""

from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import EarlyStoppingCallback, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_callback import PrinterCallback, ProgressCallback

from aspect_fsl.encoding.devices import autocast
from aspect_fsl.encoding.features import extract, features_of
from aspect_fsl.evaluation.scoring import accuracies, measure
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.published import published_weights
from aspect_fsl.storage import naming_write_faults
from aspect_fsl.training.augmentation import jittered
from aspect_fsl.training.objectives import AspectObjective
from aspect_fsl.training.output import OBJECTIVE_FILE
from aspect_fsl.training.progress import Progress
from aspect_fsl.training.recipes import Recipe
from aspect_fsl.training.settings import Settings


class Learner(nn.Module):
    """A model with its objective, so that both are synchronised and optimised together."""

    def __init__(self, model: AspectCTMModel, objective: nn.Module, settings: Settings) -> None:
        super().__init__()
        self.model, self.objective, self.settings = model, objective, settings
        model.backbone.requires_grad_(settings.trains_backbone)
        # A joined tower stays as it is, so that its words still fit.
        for kept in filter(None, (model.tower, model.reader_traversal)):
            kept.requires_grad_(False)

    def train(self, mode: bool = True) -> "Learner":
        super().train(mode)
        # A pretrained backbone keeps its batch statistics: a few episodes would estimate them badly,
        # and differently on each process.
        self.model.backbone.train(
            mode and self.settings.trains_backbone and not self.settings.starts_pretrained
        )
        return self

    def forward(self, inputs: Tensor, targets: Any) -> dict[str, Tensor]:
        if self.settings.trains_backbone:
            inputs = jittered(inputs) if self.settings.augment else inputs
            embeddings = self.model.head(extract(self.model, inputs, self.settings.precision))
        else:
            # With cached features, the head's first layer is most of a step.
            with autocast(self.settings.precision, inputs.device):
                embeddings = self.model.head(inputs).float()
        # Squared distances overflow in 16 bits.
        with torch.autocast(inputs.device.type, enabled=False):
            return {"loss": self.objective(self.model, embeddings.float(), targets)}

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        """Checkpoints hold the model itself, so that each opens with `from_pretrained`."""
        config, stored = self.model.config, {key.partition(".")[0] for key in state_dict}
        named = {part: own for part, own in (config.published or {}).items() if part not in stored}
        # Not from memory: a backbone that trains is only named too, as long as no step has changed it.
        state_dict = state_dict | published_weights(named, config.image_size, "The checkpoint")
        if config.tower:
            # transformers saves some towers' weights under other names than they have in memory.
            state_dict = self.model.from_weights(deepcopy(config), state_dict).state_dict()
        return self.model.load_state_dict(state_dict)


class _ShowModel(TrainerCallback):
    """Has the callbacks that follow it receive the model, where the Trainer would give the learner."""

    def __init__(self, trainer: "AspectTrainer") -> None:
        self.trainer = trainer

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        self.trainer.callback_handler.model = self.trainer.learner.model


class AspectTrainer(Trainer):
    """Trains on tasks. `inputs` has one row an image: cached features, or pixels to fine-tune on."""

    def __init__(
        self,
        learner: Learner,
        args: TrainingArguments,
        recipe: Recipe,
        inputs: np.ndarray,
    ) -> None:
        super().__init__(
            learner,
            args,
            data_collator=partial(recipe.batches.collate, inputs),
            train_dataset=range(len(recipe.batches)),
            eval_dataset=range(recipe.validation.num_episodes),
        )
        self.learner, self.inputs, self.saved_step = learner, inputs, -1
        self.add_callback(_ShowModel(self))
        self.validation_images, self.validation = recipe.validation.compacted()
        for stock in (PrinterCallback, ProgressCallback):
            self.remove_callback(stock)
        if not args.disable_tqdm:
            self.add_callback(Progress())
        if args.load_best_model_at_end and learner.settings.patience:
            self.add_callback(EarlyStoppingCallback(learner.settings.patience))

    def create_optimizer(self, model: Any = None) -> torch.optim.Optimizer:
        settings = self.learner.settings
        kind, options = self.get_optimizer_cls_and_kwargs(self.args)
        if settings.coupled_decay:
            kind, options = torch.optim.Adam, {"betas": options.get("betas", (0.9, 0.999))}
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, weights in self.learner.named_parameters():
            if weights.requires_grad:
                gentle = name.startswith("model.backbone.") and settings.starts_pretrained
                rate = self.args.learning_rate * (settings.backbone_lr_scale if gentle else 1)
                groups.setdefault((rate, self.args.weight_decay * (weights.ndim > 1)), []).append(
                    weights
                )
        self.optimizer = kind(
            [
                {"params": each, "lr": rate, "weight_decay": decay}
                for (rate, decay), each in groups.items()
            ],
            **options,
        )
        return self.optimizer

    def validation_features(self) -> Tensor:
        precision = self.learner.settings.precision
        return features_of(self.learner.model, self.inputs, self.validation_images, precision)

    @torch.no_grad()
    def embed(self, ids: np.ndarray) -> Tensor:
        model, precision = self.learner.model.eval(), self.learner.settings.precision
        return model.head(features_of(model, self.inputs, ids, precision))

    @torch.no_grad()
    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        model = self.learner.model.eval()
        distances = measure(model, model.head(self.validation_features()), self.validation)
        scores = accuracies(self.validation, distances)
        objective = self.learner.objective
        # The validation tasks of a run on labels are one-shot, with no batch to mine in.
        objective = (
            objective if isinstance(objective, AspectObjective) else AspectObjective("tuplet", 0)
        )
        metrics = {
            "eval_loss": float(objective.of_distances(distances, self.validation)),
            "eval_fsl_accuracy": scores["fsl_accuracy"],
            "eval_pairwise_accuracy": scores["pairwise_accuracy"],
        }
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(
            self.args, self.state, self.control, metrics
        )
        return metrics

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        if resume_from_checkpoint:
            self.learner.objective.load_state_dict(
                load_file(Path(resume_from_checkpoint, OBJECTIVE_FILE))
            )
        try:
            return super().train(resume_from_checkpoint, *args, **kwargs)
        except (OSError, SafetensorError, RuntimeError) as error:
            if not (self.control.should_save and self.saved_step == self.state.global_step):
                raise
            with naming_write_faults(str(self.args.output_dir)):
                if isinstance(error, RuntimeError):
                    # This is how torch.save reports a full disk.
                    raise OSError("the optimiser's state could not be saved") from error
                raise

    def save_model(self, output_dir: str | None = None, *args: Any, **kwargs: Any) -> None:
        self.saved_step = self.state.global_step
        if self.args.should_save:
            folder = Path(str(output_dir or self.args.output_dir))
            self.learner.model.save_pretrained(folder)
            save_file(self.learner.objective.state_dict(), folder / OBJECTIVE_FILE)
