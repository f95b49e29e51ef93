"""A prefix in Google Cloud Storage, through obstore."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from itertools import chain
from typing import Any

import obstore
from obstore import exceptions

from aspect_fsl.ingest.fetching.objects import DENIED, MISSING, NO_ANSWER, Down, Object, Objects
from aspect_fsl.ingest.fetching.source import LONGEST_FETCH, RETRIES, SILENCE, Unfetched


class GCS(Objects):
    def __init__(self, bucket: str, prefix: str, variables: Mapping[str, str]) -> None:
        times = {"connect_timeout": SILENCE, "read_timeout": SILENCE, "timeout": LONGEST_FETCH}
        options: dict[str, Any] = {
            "config": {name.lower(): value for name, value in variables.items()},
            "client_options": {"allow_http": True} | {key: f"{e}s" for key, e in times.items()},
            "retry_config": {
                "max_retries": RETRIES,
                "backoff": {"init_backoff": timedelta(seconds=0.5)},
            },
        }
        with _naming_faults():
            self._store = obstore.store.GCSStore(bucket, prefix=prefix or None, **options)

    def list(self) -> Iterator[Object]:
        with _naming_faults():
            for each in chain.from_iterable(obstore.list(self._store, chunk_size=1000)):
                yield Object(
                    each["path"], each["size"], str(each["e_tag"] or each["last_modified"])
                )

    def get(self, key: str, most_bytes: int | None = None) -> bytes | None:
        with _naming_faults():
            answer = obstore.get(self._store, key)
            return (
                None if most_bytes and answer.meta["size"] > most_bytes else bytes(answer.bytes())
            )


@contextmanager
def _naming_faults() -> Iterator[None]:
    """A server's own message may repeat the keys, so only its code is told."""
    try:
        yield
    except (FileNotFoundError, exceptions.NotFoundError):
        raise Unfetched(MISSING, is_gone=True) from None
    except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError):
        raise Unfetched(DENIED) from None
    except (exceptions.BaseError, ValueError) as error:
        if odd := re.search(r'(?:Path|Error parsing Path) "(.*?)"', str(error), re.DOTALL):
            cause = f"obstore cannot read the key {odd[1]!r}; rename it, or give a prefix beside it"
            raise Down(cause) from None
        if codes := re.findall(r"(?:status code: |<Code>)(\w+)", str(error)):
            raise Down(f"the server answers {' '.join(dict.fromkeys(codes))}") from None
        raise Down(NO_ANSWER) from None
