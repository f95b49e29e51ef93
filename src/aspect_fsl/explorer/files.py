"""What the page tells of the pictures' files. It only reads them."""

from collections.abc import Sequence
from typing import Any

from aspect_fsl.ingest.changes import named_picture, named_pictures
from aspect_fsl.search.duplicates import duplicates, sizes
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.batch import ADDED


def paths(now: Snapshot, file_names: Sequence[str]) -> list[str]:
    """Of a picture that lies in no folder, its name. A link stays a link, since it may be a spare copy."""
    pictures = named_pictures(now.view, file_names)
    folder = now.view.folder.resolve()
    return [
        each.name if now.settings.fetched or each.stamp == ADDED else str(folder / each.name)
        for each in pictures
    ]


def sets_of_copies(now: Snapshot, most: int) -> dict[str, Any]:
    """The first sets with each file's size, and of all sets the `spare` copies beside the best."""

    def described(name: str) -> dict[str, Any]:
        pixels, size = sizes(now, named_picture(now.view, name).id)
        return {"file_name": name, "pixels": pixels, "bytes": size}

    found = duplicates(now)
    return {
        "total": len(found),
        "spare": [name for each in found for name in each[1:]],
        "sets": [list(map(described, each)) for each in found[:most]],
    }
