"""Where a collection is kept. A store holds arrays, rows and files, and knows no model."""

import os
from importlib.util import find_spec
from pathlib import Path

from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import Store
from aspect_fsl.stores.folder.store import Folder


def is_url(place: object) -> bool:
    return isinstance(place, str) and place.startswith(("postgresql://", "postgres://"))


def store_at(place: str | os.PathLike[str], replacing: bool = False) -> Store:
    """Nothing need be there yet.

    Args:
        replacing: For a URL, whether an `append` takes the place of all that is there.
    """
    if not is_url(place):
        return Folder(Path(place))
    if not (find_spec("psycopg") and find_spec("psycopg_pool")):
        raise InputError(
            'PostgreSQL needs a driver; run pip install ".[postgres]" in the aspect-fsl checkout.'
        )
    from aspect_fsl.stores.postgres.store import Postgres

    return Postgres(str(place), replacing)
