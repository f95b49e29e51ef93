"""The objects below a prefix in S3 or Google Cloud Storage, taken as a folder's files are."""

import os
import re
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import obstore
import pandas as pd
from obstore import exceptions

from aspect_fsl.data.folders import evened
from aspect_fsl.data.joining import TableFile, joined_table
from aspect_fsl.data.listing import Listing, is_hidden, is_image, is_metadata
from aspect_fsl.ingest.build import Build
from aspect_fsl.ingest.fetching.source import (
    LONGEST_FETCH,
    MOST_BYTES,
    SILENCE,
    TOO_LARGE,
    Add,
    Fetch,
    Fetched,
    Listed,
    Source,
    Unfetched,
    with_rows,
)
from aspect_fsl.ingest.table import ReadTable, as_read, settings_before
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import View

# Workers get these from the driver. The others name files or addresses of one machine.
SENT = {
    "s3": (
        *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SKIP_SIGNATURE"),
        *("AWS_DEFAULT_REGION", "AWS_REGION", "AWS_ENDPOINT", "AWS_ENDPOINT_URL"),
    ),
    "gs": ("GOOGLE_SERVICE_ACCOUNT_KEY", "GOOGLE_SKIP_SIGNATURE"),
}
RETRIES = 3
MOST_FAILURES = 16


class Bucket(Source):
    def __init__(self, url: str) -> None:
        self.url = url
        self._config = {e.lower(): os.environ[e] for e in SENT[url[:2]] if os.environ.get(e)}
        has_no_keys = url[:2] == "s3" and "aws_access_key_id" not in self._config
        if has_no_keys and os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
            # obstore would ask that address all the same.
            self._config["aws_skip_signature"] = "true"

    def _store(self) -> Any:
        times = {"connect_timeout": f"{SILENCE}s", "timeout": f"{LONGEST_FETCH}s"}
        options: dict[str, Any] = {
            "config": self._config,
            "client_options": {"allow_http": True, **times},
            "retry_config": {
                "max_retries": RETRIES,
                "backoff": {"init_backoff": timedelta(seconds=0.5)},
            },
        }
        return obstore.store.from_url(self.url, **options)

    def list(self, build: Build, old: View | None, add: Add) -> ReadTable:
        before, source, found = (
            settings_before(old, build.encoding, build.decimal),
            build.table,
            Listing(),
        )
        if not source and before.source and old is not None and old.settings.fetched:
            source = TableFile(Path(before.source), before.file_column)
        try:
            with _naming_faults(), tempfile.TemporaryDirectory() as folder:
                store = self._store()
                own = [] if source else self._own_tables(store, Path(folder))
                pictures = self._objects(store, found)
                if not (table := source or next(iter(own), None)):
                    add(pictures)
                    return as_read(None, None, before, build.multiple, old)
                rows = self._rows(table, every := [*pictures], before.encoding, bool(build.table))
        except Unfetched as error:
            raise InputError(f"Cannot list {self.url}: {error}.") from None
        path = os.fspath(source.path.resolve()) if source else None
        add(with_rows(every, read := as_read(rows, path, before, build.multiple, old)))
        return read

    def _objects(self, store: Any, found: Listing) -> Iterator[Listed]:
        count = 0
        for part in obstore.list(store, chunk_size=1000):
            for each in part:
                if hidden := next(filter(is_hidden, (name := each["path"]).split("/")), None):
                    found.passed.setdefault("hidden or of the system", []).append(hidden)
                elif is_image(name):
                    count += 1
                    yield Listed(
                        name, name, f"{each['size']}:{each['e_tag'] or each['last_modified']}"
                    )
                elif each["size"]:
                    found.others.append(name)
        if not count:
            raise InputError(f"{self.url} holds no images; check the prefix.")
        found.report(self.url)

    def _own_tables(self, store: Any, folder: Path) -> Iterator[TableFile]:
        for each in next(iter(obstore.list(store, offset="metadata", chunk_size=10)), ()):
            if "/" not in (name := each["path"]) and is_metadata(name):
                (folder / name).write_bytes(obstore.get(store, name).bytes())
                yield TableFile(folder / name)

    def _rows(
        self, table: TableFile, every: Any, encoding: str, is_given: bool
    ) -> pd.DataFrame | None:
        try:
            rows = evened(joined_table(table, [each.name for each in every], encoding))
        except InputError as error:
            if is_given:
                raise
            warnings.warn(f"The table is not read: {error}", stacklevel=2)
            return None
        if unlisted := len(every) - len(rows):
            warnings.warn(f"{unlisted:,} pictures have no row in the table.", stacklevel=2)
        return rows

    def fetcher(self, connections: int, stopped: threading.Event) -> Fetch:
        store, slots, failures = self._store(), threading.Semaphore(connections), 0

        def fetch(name: str, _: str) -> Fetched:
            nonlocal failures
            with slots:
                try:
                    with _naming_faults():
                        answer = obstore.get(store, name)
                        content = (
                            None if answer.meta["size"] > MOST_BYTES else bytes(answer.bytes())
                        )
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


class Down(Unfetched):
    pass


@contextmanager
def _naming_faults() -> Iterator[None]:
    """A server's own message may repeat the keys, so only its code is told."""
    try:
        yield
    except (FileNotFoundError, exceptions.NotFoundError):
        raise Unfetched("it does not exist", is_gone=True) from None
    except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError):
        raise Unfetched("access is denied; check the keys") from None
    except exceptions.BaseError as error:
        if code := re.search(r"<Code>(\w+)</Code>|status code: (\d+)", str(error)):
            named = re.search(r"<Code>(\w+)</Code>", str(error))
            raise Down(f"the server answers {named[1] if named else code[2]}") from None
        raise Down("no answer; check the endpoint, the region, and that keys are set") from None
