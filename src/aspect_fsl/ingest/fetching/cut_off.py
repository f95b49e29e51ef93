"""Tell a feed that was cut off in its last column from a whole one with no final line break.

The file alone cannot say which it is, so it is compared with the feed that the index read before.
"""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from aspect_fsl.data.cells import shown
from aspect_fsl.data.sheets import cut_off, lacks_last_break
from aspect_fsl.ingest.fetching.ledger import Ledger, Listed
from aspect_fsl.model.spelling import fold
from aspect_fsl.stores.base import View
from aspect_fsl.stores.batch import ADDED
from aspect_fsl.stores.settings import TableSettings, digest

GONE = f"known WHERE present AND stamp <> '{ADDED}' AND name NOT IN (SELECT name FROM listed)"


def checked_ending(
    path: Path,
    settings: TableSettings,
    last: tuple[Listed, pd.Series] | None,
    old: View | None,
    ledger: Ledger,
) -> TableSettings:
    """Refuses a feed that seems cut off. Gives the settings that tell the next run how this one ended.

    Args:
        last: Its last picture, with that one's row.
        old: The index, unless all its pictures may go.
    """
    if last is None:
        return settings
    picture, row = last
    ending = digest(picture.name, picture.variant)
    if not lacks_last_break(path, settings.encoding):
        return replace(settings, ending=ending)
    if old is not None:
        is_shortened = _is_shortened(picture, row, old)
        if settings.ending == ending:
            is_cut = is_shortened
        else:
            is_cut = (is_shortened or bool(settings.ending)) and _loses_pictures(old, ledger)
        if is_cut:
            raise cut_off(path, picture.line)
    return replace(settings, ending="")


def _is_shortened(picture: Listed, row: pd.Series, old: View) -> bool:
    """Whether its last cell is only the start of the one that it had, or of one that others have."""
    if (heading := str(row.index[-1])) not in old.settings.columns:
        return False
    column, text = old.column(heading), fold(shown(row.iloc[-1]))
    ids = old.find_all([picture.name, f"{picture.name}~{picture.variant}"])
    own = {fold(shown(column.at(id))) for id in ids if id is not None}
    known = own or {fold(shown(cell)) for cell in column.cells if cell}
    return text not in known and any(cell.startswith(text) for cell in known)


def _loses_pictures(old: View, ledger: Ledger) -> bool:
    ledger.name_apart()
    ledger.know(old)
    return ledger.count(GONE) > 0
