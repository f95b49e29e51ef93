"""An index on disk, and exact search in it."""

import json
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from aspect_fsl.features.devices import placed_model
from aspect_fsl.features.encoding import embed_images
from aspect_fsl.model.errors import InputError, check_format_version
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.reading import from_examples, from_name, read_aspect
from aspect_fsl.model.task_forms import check_examples
from aspect_fsl.search.scan import nearest

FORMAT_VERSION = 1
MANIFEST = "index.json"


class Index:
    """The embeddings of a gallery, with a copy of the model that made them. `build_index` writes one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        if not (self._path / MANIFEST).is_file():
            raise InputError(f"{path} is no finished index; build one with aspect-fsl index.")
        try:
            self._manifest = json.loads((self._path / MANIFEST).read_bytes())
            check_format_version(
                self._manifest["format_version"], FORMAT_VERSION, f"The index {path}"
            )
            self._files = pq.read_table(self._path / self._manifest["files"])
            self._embeddings = np.load(self._path / self._manifest["embeddings"], mmap_mode="r")
        except InputError:
            raise
        except (OSError, KeyError, ValueError, EOFError, pa.ArrowException):
            raise InputError(
                f"The index {path} is damaged; build it again with --overwrite."
            ) from None

    def __len__(self) -> int:
        return len(self._embeddings)

    @property
    def folder(self) -> Path:
        """Where the gallery lay when it was indexed, relative to the index. Searching does not need it."""
        return Path(os.path.normpath(self._path.resolve() / self._manifest["folder"]))

    @cached_property
    def model(self) -> AspectCTMModel:
        return placed_model(self._path / self._manifest["model"])

    @torch.no_grad()
    def search(
        self,
        query: ImageSource,
        examples: Sequence[ImageSource] | None = None,
        *,
        aspect: str | None = None,
        top_k: int = 10,
    ) -> list[dict[str, Any]]:
        """The closest images, as `{"file_name", "distance"}`, in the aspect that `examples` show.

        `aspect` names one that the model learned from a table instead. With neither it is plain
        similarity. The query is found too if it is in the gallery.
        """
        if not isinstance(examples, list | tuple | None):
            raise InputError("Give the examples as a list of images.")
        examples = list(examples or [])
        check_examples(len(examples))
        if examples and aspect:
            raise InputError("Give either examples or --aspect, not both.")
        if top_k < 1:
            raise InputError(f"top_k must be at least 1, not {top_k}.")
        named = from_name(self.model, aspect) if aspect else None
        asked = self._embed([query, *examples])
        read_aspect(self.model, asked[1:])
        chosen = named or from_examples(self.model, asked[1:])
        rows, distances = nearest(self.model, chosen, asked[:1], self._embeddings, top_k)
        return [
            {"file_name": self._files["file_name"][row].as_py(), "distance": distance}
            for row, distance in zip(rows, distances, strict=True)
        ]

    def read_aspect(self, examples: Sequence[ImageSource]) -> str | None:
        """The name of the aspect that the model reads from these examples, if it knows one."""
        check_examples(len(examples))
        return read_aspect(self.model, self._embed(examples)) if examples else None

    def _embed(self, images: Sequence[ImageSource]) -> Tensor:
        return embed_images(self.model, images, self._manifest["precision"])
