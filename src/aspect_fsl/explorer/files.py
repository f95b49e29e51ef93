"""What the page tells of the pictures' files. It only reads them."""

from collections.abc import Sequence
from typing import Any

from aspect_fsl.ingest.changes import named_picture, named_pictures
from aspect_fsl.search.duplicates import Duplicates, duplicates, sizes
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


def sets_of_copies(now: Snapshot, most: int, edited: bool) -> dict[str, Any]:
    """The first sets with each file's size and where it differs, and of all sets the `spare` copies."""

    def described(own: Duplicates, name: str) -> dict[str, Any]:
        pixels, size = sizes(now, named_picture(now.view, name).id)
        boxes = own.differences.get(name, [])
        return {"file_name": name, "pixels": pixels, "bytes": size, "differs": boxes}

    found = duplicates(now, edited)
    return {
        "total": len(found),
        "spare": [name for each in found for name in each.spare],
        "sets": [[described(each, name) for name in each] for each in found[:most]],
    }
