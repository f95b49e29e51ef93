"""A table's ids name products. The cells that were set for one stay with it when it gets a new photo."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from aspect_fsl.data.cells import shown
from aspect_fsl.data.headings import heading_of
from aspect_fsl.model.spelling import fold
from aspect_fsl.stores.base import View
from aspect_fsl.stores.batch import Cells, File, Picture

# The first of these headings that a table has is its products' ids.
ID_HEADINGS = ("id", "g:id", "sku", "variant sku", "product_id", "product id", "handle")


def id_heading(old: View | None) -> str | None:
    """A Dataset's ids are often its rows' numbers, which pass to other pictures when it is filtered."""
    columns = () if old is None or old.settings.is_of_dataset else old.settings.columns
    return next(filter(None, (heading_of(columns, each) for each in ID_HEADINGS)), None)


def product_in(cell: str) -> str:
    return fold(shown(cell))


class Products(NamedTuple):
    """
    Attributes:
        before: By id, the rows of the pictures that the user has worked on.
        now: By name, the rows that the table gives their products.
    """

    view: View | None = None
    heading: str = ""
    before: Mapping[int, Cells] = {}
    now: Mapping[str, Cells] = {}

    @classmethod
    def of(
        cls, old: View | None, known: Iterable[Picture], worked_on: Container[Picture]
    ) -> "Products":
        if old is None or not (heading := id_heading(old)):
            return cls()
        ids = [each.id for each in known if each in worked_on]
        return cls(old, heading, dict(zip(ids, old.rows(ids), strict=True)))

    @property
    def names(self) -> set[str]:
        return set(map(self._product, self.before.values())) - {""}

    def among_rows(self, headings: list[str]) -> Callable[[list[str]], bool]:
        """Tells of a row under these headings whether it is of one of the products."""
        if not ((names := self.names) and (heading := heading_of(headings, self.heading))):
            return lambda _: False
        place = headings.index(heading)
        return lambda row: product_in(row[place]) in names

    def in_table(self, rows: pd.DataFrame | None) -> "Products":
        if (
            self.view is None
            or rows is None
            or not (self.before and heading_of(rows, self.heading))
        ):
            return self
        columns = self.view.settings.columns
        rows = rows.drop_duplicates("file_name").set_index("file_name").fillna("")
        rows = rows.rename(columns=lambda each: heading_of(columns, each) or each)
        own = rows[rows[self.heading].map(product_in).isin(self.names)]
        return self._replace(now=own.to_dict("index"))

    def product_of(self, each: File | Picture) -> str:
        """Empty if it has none, or none that the user has worked on."""
        row = self.before.get(each.id) if isinstance(each, Picture) else self.now.get(each.name)
        return self._product(row or {})

    def _product(self, row: Cells) -> str:
        return product_in(row.get(self.heading, ""))

    def carry_cells(self, known: Mapping[int, Picture], pictures: dict[int, Picture]) -> None:
        """From the pictures that have left a product to its new ones. Labels stay with their picture."""
        left, come = defaultdict(list), defaultdict(list)
        for id in self.before:
            if (product := self.product_of(known[id])) and self._has_left(known[id], pictures[id]):
                left[product].append(known[id])
        for each in pictures.values() if left else ():
            product = self._product(self.now.get(each.name, {}))
            if product in left and self._has_come(known.get(each.id), each, product):
                come[product].append(each)
        carried: dict[int, dict[str, str]] = defaultdict(dict)
        for product, old in ((key, each) for key, own in left.items() for each in own):
            heirs, cells = [e for e in come[product] if self._succeeds(old, e)], self._cells(old)
            for each in heirs:
                carried[each.id] |= cells
            given = {key: cell for key, cell in old.given.items() if not (heirs and key in cells)}
            if not (heirs or pictures[old.id].present):
                # The table forgets it, and its product's next photo may come in a later run.
                given[self.heading] = self.before[old.id][self.heading]
            pictures[old.id] = pictures[old.id]._replace(given=given)
        for id, cells in carried.items():
            pictures[id] = pictures[id]._replace(given={**pictures[id].given, **cells})

    def _cells(self, picture: Picture) -> dict[str, str]:
        return {key: cell for key, cell in picture.plain_cells.items() if key != self.heading}

    def _has_left(self, old: Picture, new: Picture) -> bool:
        if old.is_removed or not self._cells(old):
            return False
        product = self._product(self.now.get(new.name, {}))
        return not new.present or (self._has_moved(old, new) and product != self.product_of(old))

    def _has_come(self, old: Picture | None, new: Picture, product: str) -> bool:
        if old is None or not old.present or self.view is None:
            return new.present
        return self._has_moved(old, new) and self._product(self.view.rows([old.id])[0]) != product

    def _has_moved(self, old: Picture, new: Picture) -> bool:
        """Products of a feed may share a photo, such as a placeholder, each under a URL of its own."""
        return self.view is not None and self.view.settings.fetched and old.name != new.name

    def _succeeds(self, old: Picture, new: Picture) -> bool:
        assert self.view is not None
        settings, before, now = self.view.settings, self.before[old.id], self.now[new.name]
        address = heading_of(now, settings.table.file_column or "") or ""
        if old.name == new.name and before.get(address) == now.get(address):
            return False
        # An id that may only be a row's number needs the rest of the row to bear it out.
        others = (before.keys() & now.keys()) - {self.heading, address, *old.given}
        is_number = (product := self._product(now)).isdecimal() and int(product) <= settings.next_id
        return not is_number or 2 * sum(before[key] == now[key] for key in others) >= len(others)
