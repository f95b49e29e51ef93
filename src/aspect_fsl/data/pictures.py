"""Several pictures as users give them."""

from collections.abc import Sequence
from typing import Any

from aspect_fsl.model.images import ImageSource, as_list


def is_dataset(given: object) -> bool:
    """Also a `DatasetDict`. Importing `datasets` to find out would take a second."""
    return hasattr(given, "cast_column")


def pictures_of(given: Any, what: str) -> Sequence[ImageSource]:
    """A `Dataset`, or its column of images, gives its files undecoded, so they are read as any others."""
    if type(getattr(given, "features", None)).__name__ == "Image" and is_dataset(given.source):
        given = given.source.select_columns(given.column_name)
    if not is_dataset(given):
        return as_list(given, what)
    from aspect_fsl.data.hf_datasets import read_dataset

    sources: Any = read_dataset(given, f"The data set of {what}", trust_paths=True).sources
    return sources
