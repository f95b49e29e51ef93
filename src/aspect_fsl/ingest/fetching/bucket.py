"""The objects below a prefix in S3 or Google Cloud Storage, taken as a folder's files are."""

import os
import re
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import Any

import obstore
import pandas as pd
from obstore import exceptions

from aspect_fsl.data.folders import evened, warn_of_unlisted
from aspect_fsl.data.joining import TableFile, joined_table
from aspect_fsl.data.listing import Listing, is_hidden, is_image, is_metadata
from aspect_fsl.ingest.build import Build
from aspect_fsl.ingest.fetching.ledger import Ledger, Listed
from aspect_fsl.ingest.fetching.source import (
    LONGEST_FETCH,
    MOST_BYTES,
    MOST_FAILURES,
    RETRIES,
    SILENCE,
    TOO_LARGE,
    Fetch,
    Fetched,
    Source,
    Unfetched,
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


class Bucket(Source):
    def __init__(self, url: str) -> None:
        self.url = url
        self._config = {e.lower(): os.environ[e] for e in SENT[url[:2]] if os.environ.get(e)}
        has_no_keys = url[:2] == "s3" and "aws_access_key_id" not in self._config
        if has_no_keys and os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
            # obstore would ask that address all the same.
            self._config["aws_skip_signature"] = "true"

    def _store(self) -> Any:
        times = {"connect_timeout": SILENCE, "read_timeout": SILENCE, "timeout": LONGEST_FETCH}
        options: dict[str, Any] = {
            "config": self._config,
            "client_options": {"allow_http": True}
            | {key: f"{each}s" for key, each in times.items()},
            "retry_config": {
                "max_retries": RETRIES,
                "backoff": {"init_backoff": timedelta(seconds=0.5)},
            },
        }
        return obstore.store.from_url(self.url, **options)

    def list(self, build: Build, old: View | None, ledger: Ledger) -> ReadTable:
        before, given = settings_before(old, build.encoding, build.decimal), build.table
        if not given and before.source and old is not None and old.settings.fetched:
            given = TableFile(Path(before.source), before.file_column)
        try:
            with _naming_faults(), tempfile.TemporaryDirectory() as folder:
                ledger.add(_pictures(store := self._store(), found := Listing()))
                if not ledger.count("listed"):
                    raise InputError(
                        f"{self.url} holds no images; check the prefix. If it is a feed, download it first."
                    )
                own = next((e for e in found.others if is_metadata(e) and "/" not in e), None)
                found.report(self.url, lambda name: name == own)
                if own and not given:
                    (file := Path(folder, own)).write_bytes(obstore.get(store, own).bytes())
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


def _pictures(store: Any, rest: Listing) -> Iterator[Listed]:
    for each in chain.from_iterable(obstore.list(store, chunk_size=1000)):
        if hidden := next(filter(is_hidden, (name := each["path"]).split("/")), None):
            rest.passed.setdefault("hidden or of the system", []).append(hidden)
        elif is_image(name):
            yield Listed(name, name, f"{each['size']}:{each['e_tag'] or each['last_modified']}")
        # A console's folder is an empty object.
        elif each["size"]:
            rest.others.append(name)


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
        if codes := re.findall(r"(?:status code: |<Code>)(\w+)", str(error)):
            raise Down(f"the server answers {' '.join(dict.fromkeys(codes))}") from None
        raise Down("no answer; check the endpoint, the region, and that keys are set") from None
