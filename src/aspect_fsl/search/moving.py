"""Copy an index into PostgreSQL."""

import warnings
from contextlib import suppress

from aspect_fsl.model.errors import InputError
from aspect_fsl.search.index import Index
from aspect_fsl.search.showing import SMALL, thumbnail
from aspect_fsl.stores import is_url, need_postgres
from aspect_fsl.stores.base import NotFound, Record


def copy_index(path: str, url: str, overwrite: bool = False) -> Index:
    if is_url(path) or not is_url(url):
        raise InputError(
            "Copy from an index's folder to a URL such as postgresql://user@host/database."
        )
    need_postgres()
    from aspect_fsl.stores.copying import copy_into

    unseen: list[str] = []
    with (index := Index(path))._now() as now:

        def picture(record: Record) -> bytes | None:
            with suppress(NotFound):
                return now.view.copy_of(record.hash) or thumbnail(now.view, record, SMALL)
            unseen.append(record.name)
            return None

        copy_into(
            url,
            now.view,
            index._store.path / now.view.settings["model"],
            now.identity,
            picture,
            overwrite,
        )
    if unseen:
        warnings.warn(
            f"{len(unseen):,} files, such as {unseen[0]}, cannot be read, and have no thumbnail.",
            stacklevel=2,
        )
    copy = Index(url)
    copy._prepare(None, *now.view.aspects)
    return copy
