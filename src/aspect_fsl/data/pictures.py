"""Several pictures as users give them."""

from collections.abc import Sequence
from typing import Any

from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource, as_list


def is_dataset(given: object) -> bool:
    """Also a `DatasetDict`. Importing `datasets` to find out would take a second."""
    return hasattr(given, "cast_column")


def refuse_transform(given: Any) -> None:
    """A Dataset's files are read as they are stored, so its transform would be passed over in silence."""
    given = getattr(given, "source", given)
    for each in (
        (given.values() if isinstance(given, dict) else [given]) if is_dataset(given) else ()
    ):
        if each.format["type"] == "custom":
            raise InputError(
                "The Dataset has a transform, which would not be applied; apply it with map, or drop it "
                "with with_format(None)."
            )


def pictures_of(given: Any, what: str) -> Sequence[ImageSource]:
    """A `Dataset`, or its column of images, gives its files undecoded, so they are read as any others."""
    refuse_transform(given)
    if type(getattr(given, "features", None)).__name__ == "Image" and is_dataset(given.source):
        given = given.source.select_columns(given.column_name)
    if hasattr(given, "columns"):
        raise InputError(f"The {what} are a table; give its column of paths.")
    if not is_dataset(given):
        return as_list(given, what)
    from aspect_fsl.data.hf_datasets import read_dataset

    sources: Any = read_dataset(given, f"The data set of {what}", trust_paths=True).sources
    return sources
