"""The `aspect-matching` pipeline."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import Pipeline

from .aspect import Aspect
from .errors import InputError
from .images import ImageSource
from .reading import Names, check_one_way, from_words, match_distances, read_aspect
from .task_forms import check_examples, choose_examples

Ranking = list[dict[str, Any]]


def task_images(task: object) -> tuple[ImageSource, list[ImageSource], list[ImageSource]]:
    """A task's query, candidates and examples, checked before any image is read."""
    if not isinstance(task, Mapping) or task.get("query") is None or "candidates" not in task:
        raise InputError('A task needs a "query" and "candidates", and may have "examples".')
    if "example" in task:
        raise InputError('A task has the key "example"; write "examples".')
    candidates, examples = task["candidates"], task.get("examples")
    if not isinstance(candidates, list | tuple) or not isinstance(examples, list | tuple | None):
        raise InputError('A task\'s "candidates" and "examples" must be lists of images.')
    given = None if examples is None else list(examples)
    check_one_way(examples=given or None, aspect=task.get("aspect"), values=task.get("values"))
    if task.get("aspect") is not None or task.get("values") is not None:
        given = []
    return task["query"], list(candidates), choose_examples(list(candidates), given)


class AspectMatchingPipeline(Pipeline):
    """Ranks candidates by their likeness to a query, in the aspect that the examples show.

    A task is `{"query": image, "candidates": [images], "examples": [images]}`, where an image is a
    path or a PIL image. Its result is `[{"index", "score", "distance"}, ...]`, best first. A list of
    tasks gives a list of results, and encodes each distinct image once. In place of examples, a task or
    the whole call may have `aspect`, a name or names with weights, or `values`, a list of words.
    """

    _load_processor: Any = False
    _load_image_processor: Any = False
    _load_video_processor: Any = False
    _load_feature_extractor: Any = False
    _load_tokenizer: Any = False
    model: Any

    def _sanitize_parameters(  # type: ignore[override]
        self,
        top_k: int | None = None,
        aspect: Names | None = None,
        values: Sequence[str] | None = None,
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        if top_k is not None and top_k < 1:
            raise InputError(f"top_k must be at least 1, not {top_k}.")
        words = {
            key: each for key, each in (("aspect", aspect), ("values", values)) if each is not None
        }
        return words, {}, {} if top_k is None else {"top_k": top_k}

    def __call__(  # type: ignore[override]
        self,
        inputs: Mapping[str, Any] | Iterable[Mapping[str, Any]],
        top_k: int | None = None,
        batch_size: int | None = None,
        *,
        aspect: Names | None = None,
        values: Sequence[str] | None = None,
    ) -> Ranking | list[Ranking]:
        single = isinstance(inputs, Mapping | str)
        words, _, options = self._sanitize_parameters(top_k, aspect, values)
        options = self._postprocess_params | options
        size = batch_size or self._batch_size
        asked = self.preprocess([inputs] if single else inputs, **words or self._preprocess_params)
        outputs = self.forward(asked, batch_size=size)
        rankings = self.postprocess(outputs, **options)
        return rankings[0] if single else rankings

    def preprocess(self, input_: Any, **words: Any) -> dict[str, Any]:
        """The distinct images, and each task as positions among them."""
        known: dict[Hashable, tuple[int, ImageSource]] = {}

        def position(image: ImageSource) -> int:
            key = os.path.abspath(image) if isinstance(image, str | os.PathLike) else id(image)
            return known.setdefault(key, (len(known), image))[0]

        tasks, named = [], {}
        for task in input_:
            if isinstance(task, Mapping) and not task.keys() & {"aspect", "values"}:
                task = words | dict(task)
            query, candidates, examples = task_images(task)
            if (key := repr(asked := (task.get("aspect"), task.get("values")))) not in named:
                named[key] = from_words(self.model, *asked)
            tasks.append(
                (
                    position(query),
                    list(map(position, candidates)),
                    list(map(position, examples)),
                    named[key],
                )
            )
        return {"images": [image for _, image in known.values()], "tasks": tasks}

    def _forward(self, input_tensors: dict[str, Any], batch_size: int | None = None) -> Any:  # type: ignore[override]
        images = input_tensors["images"]
        embeddings = list(self.model.embed_pictures(images, batch_size)) if images else []
        return [self._compare(embeddings, *task) for task in input_tensors["tasks"]]

    def read_aspect(self, examples: Sequence[ImageSource]) -> str | None:
        """The name of the aspect that the model reads from these examples, if it knows one."""
        check_examples(len(examples))
        return read_aspect(self.model, self.model.embed_pictures(examples)) if examples else None

    def _compare(
        self,
        embeddings: list[Tensor],
        query: int,
        candidates: list[int],
        examples: list[int],
        named: Aspect | None,
    ) -> dict[str, Any]:
        own = torch.stack([embeddings[each] for each in (query, *candidates, *examples)])
        shown = own[1 + len(candidates) :]
        distances = match_distances(self.model, own, len(candidates), named)
        return {
            "distances": distances,
            "scores": (-distances / self.model.config.temperature).softmax(dim=0),
            # In the support form the answer and the negative rightly vary in more than the aspect.
            "aspect": read_aspect(self.model, shown, warn_of_many=examples != candidates),
        }

    def postprocess(self, model_outputs: Any, top_k: int | None = None) -> list[Ranking]:  # type: ignore[override]
        return [
            [
                {
                    "index": index,
                    "score": output["scores"][index].item(),
                    "distance": output["distances"][index].item(),
                }
                for index in output["distances"].argsort(stable=True)[:top_k].tolist()
            ]
            for output in model_outputs
        ]
