"""A table of labels: a `file_name` and a value in each row."""

from pathlib import Path

from aspect_fsl.data.tables import read_table
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold


def read_labels(path: Path, aspect: str, encoding: str) -> dict[str, str]:
    """From the column that has the aspect's name, or else `label`, `value` or the only other one."""
    table = read_table(path, "file_name", encoding)
    if {"confidence", "given"} <= {*table}:
        raise InputError(
            f"{path} holds guesses, as aspect-fsl label writes them; keep only the rows that you have "
            "checked, and the columns file_name and value."
        )
    others = [each for each in table if each != "file_name"]
    named = [each for each in (fold(aspect), "label", "value") if each in others] or others
    if named is others and len(others) != 1:
        raise InputError(f"{path} needs a column {aspect} or label, beside file_name.")
    found: dict[str, str] = {}
    for line, name, label in zip(table.index, table.file_name, table[named[0]], strict=True):
        if label and fold(found.setdefault(name, label)) != fold(label):
            raise InputError(
                f"{path}, line {line}: {name} is {label!r} here and {found[name]!r} above; keep one."
            )
    return found
