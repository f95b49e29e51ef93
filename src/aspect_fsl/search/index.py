"""An index on disk, and exact search in it."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.data.catalog import content_hash
from aspect_fsl.features.encoding import embed_images, model_identity
from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Aspect, Parts
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.gallery import LEAST_PICTURES, Gallery
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.task_forms import check_examples
from aspect_fsl.search.marks import MAX_MARKS, Traits, marked_scores
from aspect_fsl.search.model_copy import load_copy
from aspect_fsl.search.saved import Saved
from aspect_fsl.search.scan import nearest, scan
from aspect_fsl.search.store import Store, commit, drop_stale_files, new_name, writing
from aspect_fsl.storage import naming_write_faults

SAMPLE = 1024
Pictures = Sequence[ImageSource]


class Index:
    """The embeddings of a gallery, with the model that made them. `build_index` writes one.

    Wherever it takes a picture it also takes a `file_name` of the index, and then encodes nothing.
    A path that exists comes first.
    """

    def __init__(self, path: str | os.PathLike[str], *, device: str | None = None) -> None:
        self._store, self._device = Store(Path(path)), device

    def __len__(self) -> int:
        return len(self._store.files)

    @property
    def folder(self) -> Path:
        """Where the gallery lay when it was indexed, relative to the index. Searching does not need it."""
        return self._store.folder

    @cached_property
    def model(self) -> AspectCTMModel:
        if not (self._store.path / self._store.manifest["model"]).exists():
            # Another process has built the index anew since it was opened.
            self._store = Store(self._store.path)
        manifest = self._store.manifest
        return load_copy(self._store.path / manifest["model"], manifest["published"], self._device)

    @torch.no_grad()
    def search(
        self,
        query: ImageSource | None = None,
        examples: Pictures | None = None,
        *,
        aspect: reading.Names | None = None,
        values: Sequence[str] | None = None,
        text: str | None = None,
        like: Pictures | None = None,
        dislike: Pictures | None = None,
        top_k: int = 10,
    ) -> list[dict[str, Any]]:
        """The closest images, as `{"file_name", "distance"}`. A query that is in the gallery finds itself.

        Args:
            examples: Pictures that differ in the aspect. With no aspect at all it is plain similarity.
            aspect: A name, a list of names, or a mapping from names to weights. See `aspects`.
            values: Words for the aspect's values, such as `["striped", "plain"]`.
            text: Words to search for, with or without a query.
            like, dislike: Pictures to find more and fewer of. They are left out of the hits.
        """
        examples, like, dislike = map(
            _listed, (examples, like, dislike), ("examples", "likes", "dislikes")
        )
        check_examples(len(examples))
        reading.check_one_way(examples=examples or None, aspect=aspect or None, values=values)
        if top_k < 1:
            raise InputError(f"top_k must be at least 1, not {top_k}.")
        if len(like) + len(dislike) > MAX_MARKS:
            raise InputError(f"The limit is {MAX_MARKS:,} likes and dislikes; give fewer.")
        if text is not None and not (isinstance(text, str) and text.strip()):
            raise InputError("The text is empty; give some words, such as 'a striped shirt'.")
        if query is None and not (text or like):
            raise InputError("Nothing to search for; give a query picture, --text or --like.")
        told = bool(examples or aspect or values is not None)
        if told and query is None and not like:
            raise InputError("An aspect says how to be like a picture; give a query picture too.")

        model, measures = self.model, []
        chosen = self._aspect(examples, aspect, values)
        asked = self._embed(like if query is None else [query])
        if query is not None or told:
            anchors = model.parts(asked)[:, None]
            measures.append(
                lambda parts: (
                    sum(chosen.distances(anchors[[each]], parts) for each in range(len(asked)))
                    / len(asked)
                )
            )
        if text:
            words = reading.encode_words(model, [text])[0]
            measures.append(lambda parts: (parts.meaning - words).square().sum(dim=2))
        found = [self._scan(each) for each in measures]
        if len(found) == 1 and not (like or dislike):
            distances = found[0]
        else:
            # With marks and no aspect, the query is just one more like.
            marks = self._embed([*like, *dislike]), np.arange(len(like) + len(dislike)) < len(like)
            if (like or dislike) and query is not None and not told:
                measures, found = measures[1:], found[1:]
            distances = self._refined(measures, found, *marks, None if query is None else asked)
            distances[self._copies([*like, *dislike])] = np.inf
        places, names = nearest(distances, top_k), self._store.files["file_name"]
        return [
            {"file_name": os.fsdecode(names[place].as_py()), "distance": float(distances[place])}
            for place in places
        ]

    def _refined(
        self,
        measures: list[Any],
        found: list[np.ndarray],
        marked: Tensor,
        liked: np.ndarray,
        query: Tensor | None,
    ) -> np.ndarray:
        """Distances from several measures and marks, by way of scores: the best has 1, the typical 0."""
        scores, prior = np.zeros(len(self), np.float32), np.zeros(len(marked) + (query is not None))
        if len(marked):
            doubled = (marked[liked, None].flatten(2) == marked[None, ~liked].flatten(2)).all(dim=2)
            if doubled.any():
                place = int(doubled.any(dim=1).int().argmax()) + 1
                raise InputError(
                    f"A picture is both liked and disliked (like {place}); keep one mark."
                )
            if query is not None:
                marked, liked = torch.cat([marked, query]), np.append(liked, True)
            parts = self.model.parts(marked)[None]
        for measure, distances in zip(measures, found, strict=True):
            typical = distances.mean()
            span = (typical - distances.min() + 1e-9) * len(found)
            scores += (typical - distances) / span
            if len(marked):
                prior += (typical - measure(parts)[0].cpu().numpy()) / span
        if len(marked):
            traits, gallery = self._traits
            scores += marked_scores(gallery, traits(parts)[0].cpu().numpy(), liked, prior)
        return np.exp(-scores)

    @torch.no_grad()
    def read_aspect(self, examples: Pictures) -> str | None:
        """The name of the aspect that the model reads from these examples, if it knows one."""
        check_examples(len(examples))
        return reading.read_aspect(self.model, self._embed(examples), gallery=self._seen_by_gate)

    def aspects(self) -> dict[str, dict[str, Any]]:
        """Every name that `search` takes, with its `source`, and its `values` if it has words for them.

        A `saved` aspect hides a `trained` one of its name, and that a `built-in` one.
        """
        config = self.model.config
        saved = {
            name: Saved.from_bytes(each).definition for name, each in self._store.aspects.items()
        }
        sources: dict[str, dict[str, Any]] = {
            "saved": saved,
            "trained": {name: {} for name in config.aspect_spreads or {}},
            "built-in": config.vocabulary or {},
        }
        found: dict[str, dict[str, Any]] = {}
        for source, known in sources.items():
            for name, each in known.items():
                found.setdefault(name, {"source": source, "values": each.get("values", [])})
        return found

    @torch.no_grad()
    def define(
        self, name: str, *, values: Sequence[str] | None = None, examples: Pictures | None = None
    ) -> None:
        """Save an aspect under a name, from values or from examples. It replaces one of that name."""
        reading.check_one_way(examples=examples, values=values)
        if not (isinstance(name, str) and (key := reading.folded(name))):
            raise InputError("An aspect needs a name; give one.")
        if values is None and not examples:
            raise InputError(f"Say what {name} is, with --values or --example.")
        saved, path = self._fitted(values, examples), self._store.path
        with writing(path), naming_write_faults(path):
            manifest, file = Store(path).upgraded(), new_name("aspect", ".safetensors")
            (path / file).write_bytes(saved.to_bytes())
            commit(path, manifest | {"aspects": manifest["aspects"] | {key: file}})
            drop_stale_files(path, journals=False)
        self._store.aspects[key] = saved.to_bytes()

    def _fitted(
        self, values: Sequence[str] | None = None, examples: Pictures | None = None
    ) -> Saved:
        if values is not None:
            term = reading.values_term(self.model, values, self._gallery)
            return Saved({"values": reading.checked_values(values)}, self._identity, vars(term))
        examples = _listed(examples, "examples")
        check_examples(len(examples))
        embeddings = self._embed(examples)
        reading.read_aspect(self.model, embeddings)
        paths = [each if isinstance(each, str | os.PathLike) else "" for each in examples]
        names = [
            os.path.abspath(each) if each and os.path.exists(each) else os.fspath(each)
            for each in paths
        ]
        return Saved({"examples": names}, self._identity, {"examples": embeddings})

    def _aspect(
        self, examples: Pictures, aspect: reading.Names | None, values: Sequence[str] | None
    ) -> Aspect:
        if aspect:
            return reading.combined(aspect, self._named, lambda: self._gallery)
        if values is not None:
            return reading.from_term(
                self.model, reading.values_term(self.model, values, self._gallery)
            )
        if not examples:
            return self.model.plain()
        shown = self._embed(examples)
        reading.read_aspect(self.model, shown)
        return reading.from_examples(self.model, shown, self._seen_by_gate)

    def _named(self, name: str) -> Aspect:
        if saved := self._saved(name):
            return saved.aspect(self.model, self._seen_by_gate)
        return reading.from_name(self.model, name, self._seen_by_gate, list(self._store.aspects))

    def _saved(self, name: str) -> Saved | None:
        if not (content := self._store.aspects.get(key := reading.folded(name))):
            return None
        saved = Saved.from_bytes(content)
        if saved.model != self._identity:
            if "" in saved.definition.get("examples", []):
                raise InputError(
                    f"The examples of {name} were no files, and the model has changed; define it again."
                )
            saved = self._fitted(**saved.definition)
            self._store.aspects[key] = saved.to_bytes()
        return saved

    @cached_property
    def _identity(self) -> str:
        manifest = self._store.manifest
        return manifest.get("identity") or model_identity(self.model, manifest["precision"])

    def _scan(self, work: Any) -> np.ndarray:
        """What `work` makes of each file's embedding."""
        return scan(self.model, self._store.segments, work)[self._store.rows]

    @cached_property
    def _sample(self) -> Parts:
        """The pictures with the lowest hashes: a fair sample, whatever order they were indexed in."""
        _, places = np.unique(self._store.files["hash"].to_numpy(), return_index=True)
        return self.model.parts(self._stored(places[:SAMPLE]))

    @cached_property
    def _gallery(self) -> Gallery | None:
        enough = len(self._sample.raw) >= LEAST_PICTURES
        return Gallery(self._sample, self.model.head.raw_distance.sizes) if enough else None

    @property
    def _seen_by_gate(self) -> Gallery | None:
        return self._gallery if self.model.head.meaning else None

    @cached_property
    def _traits(self) -> tuple[Traits, np.ndarray]:
        traits = Traits(self.model, self._sample)
        return traits, self._scan(traits)

    def _stored(self, places: Any) -> Tensor:
        rows = self._store.embeddings(self._store.rows[places])
        return torch.from_numpy(rows).to(self.model.device, torch.float32)

    def _place(self, picture: ImageSource) -> int | None:
        """Where among the files a picture is, if it is given by its name in the index."""
        if not isinstance(picture, str | os.PathLike) or os.path.exists(picture):
            return None
        if (place := self._store.positions.get(Path(picture).as_posix())) is None:
            raise InputError(
                f"Image {picture} does not exist, and is no file_name of the index; check the path."
            )
        return place

    def _embed(self, pictures: Pictures) -> Tensor:
        model, places = self.model, list(map(self._place, pictures))
        embeddings = self._stored([place or 0 for place in places])
        if new := [number for number, place in enumerate(places) if place is None]:
            fresh = embed_images(
                model, [pictures[each] for each in new], self._store.manifest["precision"]
            )
            # Rounded as the gallery's are.
            embeddings[new] = (
                fresh.half().float() if self._store.segments[0].itemsize == 2 else fresh
            )
        return embeddings

    def _copies(self, pictures: Pictures) -> np.ndarray:
        """Which files have the content of one of these."""
        hashes, wanted = self._store.files["hash"].to_numpy(), []
        for picture in pictures:
            source = getattr(picture, "filename", None) or picture
            if (place := self._place(picture)) is not None:
                wanted.append(hashes[place])
            elif isinstance(source, str | os.PathLike | bytes):
                wanted.append(content_hash(source if isinstance(source, bytes) else Path(source)))
        return np.isin(hashes, np.array(wanted, np.int64))


def _listed(pictures: Pictures | None, what: str) -> list[ImageSource]:
    if not isinstance(pictures, list | tuple | None):
        raise InputError(f"Give the {what} as a list of images.")
    return list(pictures or [])
