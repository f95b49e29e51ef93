"""The model that a run over a folder encodes with, and whether the index's embeddings are its own."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.encoding.devices import in_turn, place, placed_model, resolve_precision
from aspect_fsl.encoding.features import blank_features
from aspect_fsl.encoding.identity import encoder_identity, identity_in_version_2
from aspect_fsl.encoding.model_copy import (
    READER,
    Files,
    as_files,
    is_padded_default,
    load_model,
    source_of,
)
from aspect_fsl.encoding.runtime import Runtime
from aspect_fsl.ingest.backbone import Named
from aspect_fsl.ingest.upgrade import advice
from aspect_fsl.model.bundled import DEFAULT, is_bundled
from aspect_fsl.model.default import is_default, padded_default
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.regions import WINDOW_BOXES, packed
from aspect_fsl.stores.base import Damaged, View
from aspect_fsl.stores.batch import WHOLE, WINDOWS
from aspect_fsl.stores.settings import StoredModel

# Longer embeddings are kept in half precision.
MOST_BYTES = 8000
ANEW = "choose another --output, or pass --overwrite, which keeps all that you gave the index"


def stored_rows(embeddings: Tensor, windows: Tensor, half: bool) -> dict[int, np.ndarray]:
    """By region. An embedding ends in its meaning."""
    rows = {WHOLE: embeddings.cpu().numpy().astype("<f2" if half else "<f4")}
    if windows.shape[1]:
        rows[WINDOWS] = packed(windows, embeddings[:, -windows.shape[2] :])
    return rows


@dataclass(frozen=True)
class Encoder:
    """
    Attributes:
        files: Those of the `stored` model, unless the index has them.
        mends: Whether the index's own were damaged.
        regions: Whether it gives each picture's windows too.
    """

    model: AspectCTMModel
    identity: str
    precision: str
    half: bool
    stored: StoredModel
    files: Files
    mends: bool = False
    regions: bool = False

    @cached_property
    def runtime(self) -> Runtime:
        return Runtime(self.model, self.precision)

    def __call__(self, pixels: np.ndarray) -> dict[int, np.ndarray]:
        """The rows to store, by region."""
        with in_turn(self.model.device):
            boxes = WINDOW_BOXES if self.regions else ()
            features, windows = self.runtime(torch.from_numpy(pixels), boxes)
            return stored_rows(self.model.head(features), windows, self.half)

    def with_regions(self, asked: bool | None, old: View | None) -> "Encoder":
        """By default as the index has them, and a new encoder gives them if it can."""
        possible = self.model.config.has_regions
        if asked and not possible:
            cure = (
                advice(old) if old is not None and is_padded_default(old) else "leave out --regions"
            )
            raise InputError(
                f"Only a SigLIP that sees the whole picture gives regions, and this model is none; {cure}."
            )
        if asked is None and old is not None and old.settings.encoder == self.identity:
            asked = old.settings.regions
        return replace(self, regions=possible if asked is None else asked)


@torch.no_grad()
def new_encoder(model: AspectCTMModel, precision: str | None) -> Encoder:
    precision = _resolved(model, precision)
    half = 4 * model.eval().head(blank_features(model)).numel() > MOST_BYTES
    return Encoder(model, encoder_identity(model, precision), precision, half, *as_files(model))


def _resolved(model: AspectCTMModel, precision: str | None) -> str:
    """A tower's index stays `auto`, so that a machine without bf16 can use it at full speed."""
    if model.config.tower and precision in (None, "auto"):
        return "auto"
    return resolve_precision(precision or "fp32", model.device)


def chosen_encoder(
    old: View | None, named: Named, precision: str | None, overwrite: bool, device: str | None
) -> Encoder:
    """The index's own, unless another is named. One that differs only in its reader counts as its own."""
    if old is None:
        return new_encoder(_in_32_bits(named, device), precision)
    settings, mends = old.settings, _model_is_damaged(old)

    @cache
    def own() -> AspectCTMModel | None:
        with suppress(Damaged):
            return load_model(old, device)
        return None

    def made_them(model: AspectCTMModel) -> bool:
        identity = encoder_identity(model, settings.precision)
        return (
            settings.encoder == identity
            or settings.encoder == identity_in_version_2(model, settings.precision)
            or (
                (stored := own()) is not None
                and encoder_identity(stored, settings.precision) == identity
            )
        )

    given = None if named is None else _in_32_bits(named, device)
    if given and not overwrite and is_default(given) and is_padded_default(old):
        # That is what the default model was when the index was built.
        given = named = None
    if given:
        model, same = given, made_them(given)
    elif (stored := own()) is not None:
        model, same = stored, True
    elif again := next(filter(made_them, _from_source(old, device)), None):
        model, same, mends = again, True, True
    else:
        raise InputError(
            f"The index {old.title} has lost its model; name it with --model or --backbone. If that is "
            "another one, pass --overwrite too, which keeps all that you gave the index."
        )
    if not (same or overwrite):
        raise InputError(f"The index {old.title} was built with another model; {ANEW}.")
    precision = _resolved(model, precision or (settings.precision if same else None))
    if same and precision != settings.precision and not overwrite:
        raise InputError(f"The index {old.title} was built in {settings.precision}; {ANEW}.")
    if not same or precision != settings.precision:
        new = new_encoder(model, precision)
    else:
        # An index of version 2 has no files for the reader alone.
        saves = named is not None or mends or READER not in settings.model.files
        copy, files = as_files(model) if saves else (settings.model, {})
        files = files if mends or copy.name != settings.model.name else {}
        new = Encoder(model, settings.encoder, precision, settings.half, copy, files)
    # A model that came out of the index does not know where it was from.
    source = new.stored.source or (settings.model.source if named is None else None)
    return replace(new, stored=replace(new.stored, source=source), mends=mends)


def _in_32_bits(named: Named, device: str | None) -> AspectCTMModel:
    """An index has a precision of its own. The caller's model stays as it is."""
    model = placed_model(named, device)
    return model if model.dtype == torch.float32 else deepcopy(model).float()


def _model_is_damaged(view: View) -> bool:
    with suppress(Damaged):
        for name in view.settings.model.files:
            view.model_file(name)
        return False
    return True


def _from_source(view: View, device: str | None) -> Iterator[AspectCTMModel]:
    source = source_of(view.settings.model)
    try:
        if source:
            yield placed_model(source, device)
        if source == DEFAULT:
            yield place(padded_default(), device)
    except InputError as error:
        if is_bundled(source):
            raise
        raise InputError(
            f"The index {view.title} has lost its model, and cannot load it from where it came. "
            f"{error} If it has moved, name it with --model."
        ) from error
