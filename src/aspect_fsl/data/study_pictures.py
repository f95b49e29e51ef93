"""Finding a study's pictures again, so that no answer lands on another picture of the same name."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import numpy as np
from PIL import Image

from aspect_fsl.data.answer_store import AnswerStore
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.listing import some
from aspect_fsl.data.text import valid
from aspect_fsl.model.errors import InputError

# A fingerprint is the picture at 16 x 16 pixels. It is read larger, since JPEG's own scaling is coarse.
SIDE, READ_SIZE = 16, 256
# Of 255, in any of those pixels. Saving again or resizing seldom changes them more.
MOST_CHANGE = 10


def _fingerprint(picture: Image.Image) -> np.ndarray:
    return np.asarray(
        picture.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    ).ravel()


def _fingerprints(store: AnswerStore) -> dict[int, bytes]:
    with store.transaction() as connection:
        if not connection.execute("PRAGMA table_info(fingerprints)").fetchall():
            return {}
        return dict(connection.execute("SELECT image, pixels FROM fingerprints"))


def keep_fingerprints(store: AnswerStore, catalog: Catalog, ids: dict[int, int]) -> None:
    """Of the images that have none yet, and whose files are as they were.

    Args:
        ids: As `locate` gives them.
    """
    store.upgrade()
    rows = []
    for own in ids.keys() - _fingerprints(store):
        if catalog.hashes[ids[own]] != store.images[own][1]:
            continue
        with suppress(InputError):
            rows.append((own, _fingerprint(catalog.read(ids[own], READ_SIZE)).tobytes()))
    with store.transaction() as connection:
        connection.executemany("INSERT OR IGNORE INTO fingerprints VALUES (?, ?)", rows)


def replaced(store: AnswerStore, changed: Mapping[int, Callable[[], Image.Image]]) -> set[int]:
    """Which of the study's images have given their name to another picture.

    Args:
        changed: For each whose file has other bytes than it had, what reads that file.
    """
    known = _fingerprints(store) if changed else {}
    if unknown := [store.images[own][0] for own in changed if own not in known]:
        warnings.warn(
            f"{some(unknown)} changed since the study {store.path} was made by an older release. "
            "Its answers count for those files; remove any that is another picture.",
            stacklevel=2,
        )

    def is_the_same(own: int) -> bool:
        with suppress(InputError):
            change = _fingerprint(changed[own]()).astype(int) - np.frombuffer(known[own], np.uint8)
            return bool(np.abs(change).max() <= MOST_CHANGE)
        return False

    return {own for own in changed if own in known and not is_the_same(own)}


def locate(store: AnswerStore, catalog: Catalog) -> dict[int, int]:
    """The study's images as ids in `catalog`: by content, or by name if they were only saved again."""
    by_hash = {hash: id for id, hash in enumerate(catalog.hashes.tolist())}
    by_name = {valid(name): id for id, name in enumerate(catalog.file_names)}
    found = {own: by_hash[hash] for own, (_, hash) in store.images.items() if hash in by_hash}
    named = {
        own: by_name[name]
        for own, (name, _) in store.images.items()
        if own not in found and name in by_name
    }
    others = replaced(
        store, {own: partial(catalog.read, id, READ_SIZE) for own, id in named.items()}
    )
    found |= {own: id for own, id in named.items() if own not in others}
    if lacking := [name for own, (name, _) in store.images.items() if own not in found]:
        text = f"{store.path} asks about {some(lacking)}, which {catalog.name} lacks"
        text += " or has replaced by other pictures" if others else ""
        if not any(found.keys() >= set(each.images) for each in store.questions):
            raise InputError(f"{text}; name the study's folder.")
        warnings.warn(f"{text}. The questions that show those are left out.", stacklevel=2)
    return dict(sorted(found.items()))
