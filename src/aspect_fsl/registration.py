"""Register the model with transformers as soon as anyone imports that, which takes seconds."""

import sys
from importlib import import_module
from types import ModuleType

import wrapt

# Registering imports all of these, and so must wait while one of them is half imported.
WATCHED = ["transformers"] + [
    f"aspect_fsl.model.{name}"
    for name in (
        *("backbones", "configuration_aspect_ctm", "default", "heads", "loading"),
        *("image_processing_aspect_ctm", "modeling_aspect_ctm", "pipeline", "saving", "towers"),
        *("card", "checkpoint", "published"),
    )
]


def register_with_transformers() -> None:
    waiting, begun = set(WATCHED), False

    def imported(module: ModuleType) -> None:
        nonlocal begun
        waiting.discard(module.__name__)
        if not begun and waiting.isdisjoint(sys.modules):
            begun = True
            import_module("aspect_fsl.model.loading").register()

    for name in reversed(WATCHED):
        wrapt.register_post_import_hook(imported, name)
