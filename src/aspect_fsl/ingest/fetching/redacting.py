"""Taking secrets out of the names that an index already has."""

import re
import warnings
from collections.abc import Iterator
from functools import partial

from aspect_fsl.ingest.fetching.addresses import BUCKET, name_of, variant_of
from aspect_fsl.ingest.fetching.ledger import Ledger
from aspect_fsl.ingest.fetching.url_secrets import redacted_path
from aspect_fsl.stores.base import Store, View
from aspect_fsl.stores.batch import ADDED, Batch, Picture
from aspect_fsl.stores.settings import digest

# A host, a path, and what tells it from others of that path.
NAME = re.compile(r"([^/]*[.:][^/]*/|localhost/)(.*?)(~[\da-f]{16})?", re.DOTALL)


def redact_names(store: Store, ledger: Ledger) -> None:
    """In a batch of its own, so that a picture that is gone or cannot be fetched is renamed too."""
    with store.remains() as old:
        if old is None or not old.settings.fetched or BUCKET.fullmatch(old.settings.folder):
            return
        is_due = any(_renamed(old, ledger))
    if is_due:
        store.append(partial(_batch, ledger))


def _batch(ledger: Ledger, old: View | None) -> Batch:
    assert old is not None
    pictures = list(_renamed(old, ledger))
    warnings.warn(
        f"{len(pictures):,} pictures are renamed, since their URL's path may hold a secret: one is now "
        f"{pictures[0].name}. They keep their labels and cells.",
        stacklevel=2,
    )
    return Batch(old.settings, pictures)


def _renamed(old: View, ledger: Ledger) -> Iterator[Picture]:
    """A name that the source still gives stays."""
    listed = dict(_listed_names(ledger))
    for part in old.in_parts():
        for each in part:
            name = listed.get(each.name) or _unlisted_name(each.name)
            if name != each.name and each.stamp != ADDED and ledger.cells_of(each.name) is None:
                yield each._replace(name=name)


def _listed_names(ledger: Ledger) -> Iterator[tuple[str, str]]:
    """From a URL's whole host and path to its name, where those differ."""
    for part in ledger.jobs():
        for name, url, *_ in part:
            if (whole := name_of(url, redacted=False)) and whole != name_of(url):
                yield from ((whole, name), (f"{whole}~{variant_of(url)}", name))


def _unlisted_name(name: str) -> str:
    if not (found := NAME.fullmatch(name)):
        return name
    host, path, variant = found.groups()
    if (redacted := redacted_path(path)) == path:
        return name
    return host + redacted + (variant or f"~{digest(f'/{path}', [])[:16]}")
