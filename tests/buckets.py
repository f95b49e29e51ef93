"""A bucket on the loopback address that holds any key, as S3 does. SeaweedFS tidies them."""

from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from hosts import DATE, Host

PAGE = 3


def bucket_of(files):
    """It is named `shop`. Other answers may be added to its `faults`."""
    host = Host()

    def listing(request):
        asked = dict(parse_qsl(urlsplit(request.path).query))
        keys = sorted(key for key in files if key.startswith(asked.get("prefix", "")))
        end = int(asked.get("continuation-token", 0)) + PAGE
        parts = [
            f"<Contents><Key>{escape(key)}</Key><Size>{len(files[key])}</Size><ETag>1</ETag>"
            "<LastModified>2024-01-01T00:00:00.000Z</LastModified></Contents>"
            for key in keys[end - PAGE : end]
        ]
        if end < len(keys):
            parts += [
                f"<IsTruncated>true</IsTruncated><NextContinuationToken>{end}</NextContinuationToken>"
            ]
        request.answer(200, f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode())

    def content(request):
        key = unquote(request.path).removeprefix("/shop/")
        found = (200, files[key]) if key in files else (404,)
        request.answer(*found, ETag="1", Last_Modified=DATE)

    host.faults = {"shop": listing, "*": content}
    return host
