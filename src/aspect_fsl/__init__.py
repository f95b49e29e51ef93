"""Aspect-based few-shot learning: match pictures in the respect that a few examples show.

Importing this package registers its model with the Auto classes of transformers, and the
`aspect-matching` pipeline. The names in `__all__` are the public interface; submodules are not.
"""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from aspect_fsl.evaluation import METRIC_PATH
from aspect_fsl.model.errors import InputError
from aspect_fsl.registration import register_with_transformers as _register

if TYPE_CHECKING:
    from aspect_fsl.evaluation.classifying import classify
    from aspect_fsl.evaluation.evaluator import evaluate_model
    from aspect_fsl.evaluation.figures import show_episode
    from aspect_fsl.model.configuration_aspect_ctm import AspectCTMConfig
    from aspect_fsl.model.default import default_model
    from aspect_fsl.model.image_processing_aspect_ctm import AspectCTMImageProcessor
    from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
    from aspect_fsl.model.traversals import Traversal, register_traversal
    from aspect_fsl.search.build import build_index
    from aspect_fsl.search.index import Index
    from aspect_fsl.shapes.attributes import find_shapes
    from aspect_fsl.shapes.dataset import write_shapes
    from aspect_fsl.training.run import train

__version__ = version("aspect-fsl")

__all__ = [
    "METRIC_PATH",
    "AspectCTMConfig",
    "AspectCTMImageProcessor",
    "AspectCTMModel",
    "Index",
    "InputError",
    "Traversal",
    "build_index",
    "classify",
    "default_model",
    "evaluate_model",
    "find_shapes",
    "register_traversal",
    "show_episode",
    "train",
    "write_shapes",
]

# Imported on first use, so that a search does not wait for transformers, nor a match for the Trainer.
_LAZY = {
    "AspectCTMConfig": "model.configuration_aspect_ctm",
    "AspectCTMImageProcessor": "model.image_processing_aspect_ctm",
    "AspectCTMModel": "model.modeling_aspect_ctm",
    "Traversal": "model.traversals",
    "Index": "search.index",
    "build_index": "search.build",
    "default_model": "model.default",
    "register_traversal": "model.traversals",
    "classify": "evaluation.classifying",
    "evaluate_model": "evaluation.evaluator",
    "find_shapes": "shapes.attributes",
    "show_episode": "evaluation.figures",
    "train": "training.run",
    "write_shapes": "shapes.dataset",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_register()
