"""Six pictures, to be indexed with one table after another."""

import warnings

import openpyxl
from pictures import disc
from toys import small_model

from aspect_fsl import build_index

NAMES = [f"{number}.png" for number in range(6)]


class Shop:
    def __init__(self, folder, place):
        self.folder, self.place = folder, place
        (folder / "pictures").mkdir(parents=True)
        for number, name in enumerate(NAMES):
            disc((40 * number, 0, 0)).save(folder / "pictures" / name)
        self.index = build_index(folder / "pictures", place, model=small_model())

    def read(self, name, content=None, **options):
        """Index with this table. `said` then has the warnings."""
        if content is not None:
            (self.folder / name).write_text(content, "utf-8")
        options = {"table": self.folder / name, "multiple": []} | options
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            build_index(self.folder / "pictures", self.place, **options)
        self.said = "\n".join(str(each.message) for each in said)
        return self

    def with_column(self, cells, delimiter=";", **options):
        lines = [f'{name}{delimiter}"{cell}"\n' for name, cell in zip(NAMES, cells, strict=False)]
        return self.read("table.csv", f"image{delimiter}x\n{''.join(lines)}", **options)

    def with_workbook(self, sheets, change=lambda book: None, **options):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        change(book)
        book.save(self.folder / "table.xlsx")
        return self.read("table.xlsx", **options)

    def passing(self, wanted):
        """The numbers of the pictures whose `x` meets a condition."""
        return [NAMES.index(each["file_name"]) for each in self.index.rows(where={"x": wanted})]

    def cells(self, column="x"):
        return [each["row"][column] for each in self.index.rows()]
