"""Search, sort and match pictures in the respect that you mean.

    model = aspect_fsl.fit(["a.jpg", "b.jpg"], ["scratched", "sound"])
    model.predict(["c.jpg"])

    index = aspect_fsl.build_index("photos", "photos-index")
    index.discover()                             # what the pictures differ in
    index.search("query.png", aspect="colour")
    index.search("query.png", change={"colour": "blue"})
    index.search(text="an umbrella")

Start here
    fit              Teach a model from a few labelled pictures.
    build_index      Read a folder, a feed or a bucket once, into an index.
    Index            Open one, to search, label and find duplicates.
    InputError       What a mistake in the input raises.

Without an index
    classify         Label pictures by words, or from a few labelled ones.
    default_model    The model that needs no training.

Train and extend
    train            Train a model on your pictures.
    evaluate_model   Test one on pictures that it has not seen.
    Traversal, register_traversal
                     Plug in your own way of reading examples.

For transformers and evaluate
    AspectCTMModel, AspectCTMConfig, AspectCTMImageProcessor
                     Importing this package registers them with the Auto
                     classes, and adds the pipeline "aspect-matching".
    METRIC_PATH      The metric, for evaluate.load.

The thesis's shapes
    write_shapes, find_shapes, show_episode

These names are the public interface; submodules are not.
help(aspect_fsl.Index.search) lists every way of searching.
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
    from aspect_fsl.fitting import fit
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

__all__ = [  # noqa: RUF022
    # Start here
    "fit",
    "build_index",
    "Index",
    "InputError",
    # Without an index
    "classify",
    "default_model",
    # Train and extend
    "train",
    "evaluate_model",
    "Traversal",
    "register_traversal",
    # For transformers and evaluate
    "AspectCTMModel",
    "AspectCTMConfig",
    "AspectCTMImageProcessor",
    "METRIC_PATH",
    # The thesis's shapes
    "write_shapes",
    "find_shapes",
    "show_episode",
]

# Imported on first use, so that a search does not wait for transformers, nor a match for the Trainer.
_LAZY = {
    "AspectCTMConfig": "model.configuration_aspect_ctm",
    "AspectCTMImageProcessor": "model.image_processing_aspect_ctm",
    "AspectCTMModel": "model.modeling_aspect_ctm",
    "Traversal": "model.traversals",
    "Index": "search.index",
    "build_index": "search.build",
    "fit": "fitting",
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
    """The public names, without our own imports or the submodules that happen to be loaded."""
    hidden = "__dir__", "__getattr__"
    return __all__ + [name for name in globals() if name.startswith("__") and name not in hidden]


_register()
