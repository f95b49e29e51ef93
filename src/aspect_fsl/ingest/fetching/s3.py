"""A prefix in S3, through botocore. obstore can neither list nor get a key such as `a//b.png`."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress

import botocore.session
from botocore import exceptions
from botocore.config import Config
from botocore.parsers import ResponseParserError

from aspect_fsl.ingest.fetching.objects import DENIED, MISSING, NO_ANSWER, Down, Object, Objects
from aspect_fsl.ingest.fetching.source import (
    LONGEST_FETCH,
    RETRIES,
    SILENCE,
    Unfetched,
)

BROKEN = (exceptions.HTTPClientError, exceptions.IncompleteReadError)

# It would log each request with the session's token.
if not (_logger := logging.getLogger("botocore")).level:
    _logger.setLevel(logging.ERROR)


class S3(Objects):
    def __init__(
        self, bucket: str, prefix: str, variables: Mapping[str, str], connections: int
    ) -> None:
        def first(*names: str) -> str | None:
            return next(filter(None, (variables.get(f"AWS_{each}") for each in names)), None)

        self._bucket, self._prefix = bucket, f"{prefix}/" if prefix else ""
        session = botocore.session.get_session()
        # Parsing the dates would take most of a listing's time.
        session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
        if (key := first("ACCESS_KEY_ID")) and (secret := first("SECRET_ACCESS_KEY")):
            session.set_credentials(key, secret, first("SESSION_TOKEN"))
        is_public = (first("SKIP_SIGNATURE") or "").lower() in ("1", "true", "on", "yes", "y")
        with _naming_faults():
            is_unsigned = is_public or session.get_credentials() is None
            self._client = session.create_client(
                "s3",
                region_name=first("REGION", "DEFAULT_REGION"),
                endpoint_url=first("ENDPOINT_URL_S3", "ENDPOINT_URL", "ENDPOINT"),
                config=Config(
                    signature_version=botocore.UNSIGNED if is_unsigned else None,
                    connect_timeout=SILENCE,
                    read_timeout=SILENCE,
                    max_pool_connections=connections,
                    retries={"mode": "standard", "total_max_attempts": RETRIES + 1},
                    response_checksum_validation="when_required",
                ),
            )

    def list(self) -> Iterator[Object]:
        pages = self._client.get_paginator("list_objects_v2")
        with _naming_faults():
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix):
                for each in page.get("Contents", ()):
                    version = each.get("ETag") or each.get("LastModified")
                    yield Object(each["Key"].removeprefix(self._prefix), each["Size"], version)

    def get(self, key: str, most_bytes: int | None = None) -> bytes | None:
        asked = {"Bucket": self._bucket, "Key": self._prefix + key}
        with _naming_faults():
            # botocore tries a request again, but not the reading of its body.
            for _ in range(RETRIES):
                answer = self._client.get_object(**asked)
                with suppress(*BROKEN):
                    return _body(answer, most_bytes)
            return _body(self._client.get_object(**asked), most_bytes)


def _body(answer: Mapping, most_bytes: int | None) -> bytes | None:
    content, deadline = bytearray(), time.monotonic() + LONGEST_FETCH
    with closing(answer["Body"]) as body:
        for part in body.iter_chunks(2**16):
            content += part
            if most_bytes and max(len(content), answer.get("ContentLength", 0)) > most_bytes:
                return None
            if time.monotonic() > deadline:
                raise Down(f"it took more than {LONGEST_FETCH} s")
    return bytes(content)


@contextmanager
def _naming_faults() -> Iterator[None]:
    """A server's own message may repeat the keys, so only its code is told."""
    try:
        yield
    except exceptions.ClientError as error:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        code = error.response.get("Error", {}).get("Code") or status
        if status == 404:
            raise Unfetched(MISSING, is_gone=True) from None
        if status in (401, 403):
            raise Unfetched(f"{DENIED} ({code})") from None
        raise Down(f"the server answers {code}") from None
    except exceptions.SSLError:
        raise Down("TLS failed, as with a bad certificate") from None
    except (exceptions.ConnectionError, *BROKEN):
        raise Down(NO_ANSWER) from None
    except ResponseParserError:
        raise Down("the answer is not one of S3; check the endpoint") from None
    except (exceptions.BotoCoreError, ValueError, OSError) as error:
        raise Down(f"{type(error).__name__}; check the AWS_ variables and ~/.aws") from None
