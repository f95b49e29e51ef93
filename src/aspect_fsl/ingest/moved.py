"""The explorer's index of a folder that has since been renamed or moved."""

from contextlib import suppress
from pathlib import Path

from aspect_fsl.data.listing import list_folder
from aspect_fsl.encoding.explorer_indexes import index_of
from aspect_fsl.ingest.survey import perhaps_moved, survey
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.batch import ADDED
from aspect_fsl.stores.folder.store import Folder

PROBES = 20


def adopt_index(folder: Path, model: str | None) -> None:
    """If the folder has none, take the one whose own folder is gone, and most of whose pictures are here."""
    if (wanted := index_of(folder, model)).exists():
        return
    found = []
    for path in wanted.parent.glob("*"):
        with suppress(InputError, OSError), Folder(path).remains() as view:
            if view is None or view.folder.exists():
                continue
            if all(index_of(old, model) != path for old in view.folders):
                continue
            some = view.pictures(view.select()[:: max(1, len(view) // PROBES)])
            some = [each for each in some if each.stamp != ADDED]
            names = sorted(perhaps_moved(folder, list_folder(folder).images, some))
            hashes = {each.hash for each in survey(folder, names, [])}
            if (share := sum(each.hash in hashes for each in some) / max(1, len(some))) > 0.5:
                found.append((share, path.stat().st_mtime, path))
    # Windows moves nothing that is mapped.
    view = None
    if found:
        max(found)[-1].rename(wanted)
