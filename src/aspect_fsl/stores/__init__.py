"""Where an index is kept. A store holds rows, and knows nothing of aspects."""

import os
from importlib.util import find_spec
from pathlib import Path

from aspect_fsl.encoding.cache import index_of
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import Store
from aspect_fsl.stores.embedded import Embedded
from aspect_fsl.stores.files import MANIFEST


def is_url(place: object) -> bool:
    return isinstance(place, str) and place.startswith(("postgresql://", "postgres://"))


def need_postgres() -> None:
    if find_spec("psycopg") is None:
        raise InputError(
            'PostgreSQL needs a driver; run pip install ".[postgres]" in the aspect-fsl checkout.'
        )


def store_at(place: str | os.PathLike[str]) -> Store:
    if not is_url(place):
        # A folder that was opened in the explorer stands for its index.
        cached = index_of(path := Path(place))
        return Embedded(
            cached if not (path / MANIFEST).exists() and (cached / MANIFEST).exists() else path
        )
    need_postgres()
    from aspect_fsl.stores.postgres import Postgres

    return Postgres(str(place))
