"""The rows of a collection, as users see them."""

from typing import Any

from aspect_fsl.data.cells import shown, values_in
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.batch import Picture


def shown_rows(now: Snapshot, pictures: list[Picture]) -> list[dict[str, Any]]:
    """Each `file_name` with its `row`: every column's text, or a list if it was declared `multiple`."""
    multiple = now.settings.table.multiple

    def as_shown(row: dict[str, str]) -> dict[str, Any]:
        cells = ((heading, row.get(heading, "")) for heading in now.settings.columns)
        return {
            key: values_in(each, True) if key in multiple else shown(each) for key, each in cells
        }

    pairs = zip(pictures, now.view.rows([each.id for each in pictures]), strict=True)
    return [{"file_name": picture.name, "row": as_shown(row)} for picture, row in pairs]
