"""Push a run's checkpoints while it trains, and its model at the end. No failure stops training."""

import tempfile
import threading
import warnings
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainingArguments

from aspect_fsl.hub.model_card import model_card
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.uploading import check_destination, upload


class Pusher(TrainerCallback):
    """Takes the place of the Trainer's pushing, which sends pickled arguments with local paths."""

    def __init__(self, args: TrainingArguments) -> None:
        if args.hub_strategy not in ("every_save", "end"):
            raise InputError(
                "--hub_strategy must be every_save or end: resume state is never pushed."
            )
        self.folder = Path(str(args.output_dir))
        self.repo_id = args.hub_model_id or self.folder.resolve().name
        self.options: dict[str, Any] = {
            "private": args.hub_private_repo,
            "revision": args.hub_revision,
            "token": args.hub_token,
        }
        self.during_training = args.hub_strategy == "every_save" and args.should_save
        self.thread: threading.Thread | None = None
        check_destination(self.repo_id, needs_token=False)
        try:
            check_destination(self.repo_id, args.hub_token)
        except InputError as error:
            self._give_up(error)

    def on_save(self, args: Any, state: Any, control: Any, **more: Any) -> None:
        if not self.during_training or (self.thread and self.thread.is_alive()):
            return
        model = more["model"]
        # A copy, since the Trainer may delete its checkpoint while this is still being sent.
        copy = tempfile.TemporaryDirectory()
        card = model_card(model.config, self.folder.resolve().name)
        files = model.hub_files(copy.name) | {"README.md": str(card).encode()}
        message = f"Training in progress, step {state.global_step}"

        def send() -> None:
            with copy:
                try:
                    upload(files, self.repo_id, commit_message=message, **self.options)
                except InputError as error:
                    self._give_up(error)

        self.thread = threading.Thread(target=send, daemon=True)
        self.thread.start()

    def _give_up(self, error: InputError) -> None:
        self.during_training = False
        warnings.warn(
            f"{error} Training goes on, and the push is tried again at its end.", stacklevel=1
        )

    def finish(self, model: AspectCTMModel) -> None:
        if self.thread:
            self.thread.join()
        try:
            model.push_to_hub(self.repo_id, commit_message="End of training", **self.options)
        except InputError as error:
            raise InputError(
                f"{error} The trained model is safe in {self.folder}; load it and call push_to_hub."
            ) from error
