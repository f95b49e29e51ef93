"""The objects below a prefix in S3 or Google Cloud Storage, taken as a folder's files are."""

import os
import tempfile
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from aspect_fsl.data.folders import evened, warn_of_unlisted
from aspect_fsl.data.joining import TableFile, joined_table
from aspect_fsl.data.listing import Listing, is_hidden, is_image, is_metadata
from aspect_fsl.ingest.build import Build
from aspect_fsl.ingest.fetching.gcs import GCS
from aspect_fsl.ingest.fetching.ledger import Ledger, Listed
from aspect_fsl.ingest.fetching.objects import Down, Objects
from aspect_fsl.ingest.fetching.s3 import S3
from aspect_fsl.ingest.fetching.source import (
    MOST_BYTES,
    MOST_FAILURES,
    TOO_LARGE,
    Fetch,
    Fetched,
    Source,
    Unfetched,
)
from aspect_fsl.ingest.table import ReadTable, as_read, settings_before
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import View
from aspect_fsl.stores.settings import digest

# Workers get these from the driver. The others name files or addresses of one machine.
SENT = {
    "s3": (
        *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SKIP_SIGNATURE"),
        *("AWS_DEFAULT_REGION", "AWS_REGION", "AWS_ENDPOINT", "AWS_ENDPOINT_URL"),
        "AWS_ENDPOINT_URL_S3",
    ),
    "gs": ("GOOGLE_SERVICE_ACCOUNT_KEY", "GOOGLE_SKIP_SIGNATURE"),
}


class Bucket(Source):
    def __init__(self, url: str) -> None:
        self.url = url
        self._variables = {e: os.environ[e] for e in SENT[url[:2]] if os.environ.get(e)}

    def _objects(self, connections: int = 1) -> Objects:
        """The prefix is taken as it is written, as the clouds' own tools take it."""
        bucket, _, prefix = self.url.partition("://")[2].partition("/")
        if self.url.startswith("s3"):
            return S3(bucket, prefix, self._variables, connections)
        return GCS(bucket, prefix, self._variables)

    def list(self, build: Build, old: View | None, ledger: Ledger) -> ReadTable:
        before, given = settings_before(old, build.encoding, build.decimal), build.table
        if not given and before.source and old is not None and old.settings.fetched:
            given = TableFile(Path(before.source), before.file_column)
        try:
            with tempfile.TemporaryDirectory() as folder:
                ledger.add(_pictures(objects := self._objects(), found := Listing()))
                if not ledger.count("listed"):
                    cure = "check the prefix. If it is a feed, download it first"
                    raise found.no_images(self.url, cure)
                own = next((e for e in found.others if is_metadata(e) and "/" not in e), None)
                found.report(self.url, lambda name: name == own)
                if own and not given:
                    (file := Path(folder, own)).write_bytes(objects.get(own) or b"")
                table = given or (TableFile(file) if own else None)
                rows = (
                    _rows(table, ledger.names(), before.encoding, bool(build.table))
                    if table
                    else None
                )
        except Unfetched as error:
            raise InputError(f"Cannot list {self.url}: {error}.") from None
        path = os.fspath(given.path.resolve()) if given else None
        ledger.set_rows((read := as_read(rows, path, before, build.multiple, old)).rows)
        return read

    def fetcher(self, connections: int, stopped: threading.Event) -> Fetch:
        try:
            objects = self._objects(connections)
        except Unfetched as error:
            raise InputError(f"Cannot read {self.url}: {error}.") from None
        slots, failures = threading.Semaphore(connections), 0

        def fetch(key: str, _: str) -> Fetched:
            nonlocal failures
            with slots:
                try:
                    content = objects.get(key, MOST_BYTES)
                except Down as error:
                    if (failures := failures + 1) >= MOST_FAILURES:
                        raise InputError(
                            f"Cannot read {self.url}: {error}. Index again to go on."
                        ) from None
                    raise
            failures = 0
            if content is None:
                raise Unfetched(TOO_LARGE, is_gone=True)
            return Fetched(content)

        return fetch


def _pictures(objects: Objects, rest: Listing) -> Iterator[Listed]:
    for key, size, version in objects.list():
        name = "/".join(parts := list(filter(None, key.split("/"))))
        if hidden := next(filter(is_hidden, parts), None):
            rest.passed.setdefault("hidden or of the system", []).append(hidden)
        elif is_image(name) and not key.endswith("/"):
            yield Listed(name, key, f"{size}:{version}", digest(key)[:16])
        # A console's folder is an empty object.
        elif size:
            rest.others.append(key)


def _rows(table: TableFile, names: list[str], encoding: str, is_given: bool) -> pd.DataFrame | None:
    try:
        rows = joined_table(table, names, encoding)
    except InputError as error:
        if is_given:
            raise
        warnings.warn(f"The table is not read: {error}", stacklevel=2)
        return None
    warn_of_unlisted(names, rows)
    return evened(rows)
