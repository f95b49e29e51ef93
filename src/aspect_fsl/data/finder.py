"""The pictures that a cell names: by path, URL, bare name or id, one or several."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, zip_longest
from urllib.parse import unquote, unquote_plus

from aspect_fsl.data.cells import written_list
from aspect_fsl.data.listing import IMAGE_SUFFIXES
from aspect_fsl.model.spelling import fold

SUFFIX = "(?:{})".format("|".join(map(re.escape, sorted(IMAGE_SUFFIXES))))
URL = re.compile(r"(?:[a-z][a-z0-9]+:)?//", re.IGNORECASE)
# A picture's name that ends a cell, or an address up to its query.
ADDRESS = re.compile(rf"([^?]*{SUFFIX})(?:[?#].*)?", re.IGNORECASE | re.DOTALL)
NAMED = re.compile(rf"{SUFFIX}(?:$|[?#,;|\s])", re.IGNORECASE)
# URLs may hold commas themselves, and names may hold spaces too.
BEFORE_URL = re.compile(rf"[\s,;|]+(?={URL.pattern})", re.IGNORECASE)
AFTER_NAME = re.compile(rf"({SUFFIX}(?:\?[^\s,;|]*)?)[\s,;|]+", re.IGNORECASE)


def parts_of(cell: str, of_ids: bool) -> list[str]:
    """
    Args:
        of_ids: Whether text that is no file's name may be parted too. In another column, 7,5 is a size.
    """
    if (listed := written_list(cell)) is not None:
        return listed
    if URL.match(cell):
        lines = BEFORE_URL.sub("\n", cell)
    else:
        lines, count = AFTER_NAME.subn("\\1\n", cell)
        if not (count or ADDRESS.fullmatch(cell)):
            return [each.strip() for each in re.split("[,;|\n]", cell)] if of_ids else [cell]
    return [each.strip(" ,;|") for each in lines.split("\n")]


class Finder:
    def __init__(self, present: list[str]) -> None:
        self.present = set(present)
        self.whole: dict[str, list[str]] = defaultdict(list)
        self.ends: dict[str, list[str]] = defaultdict(list)
        for name in present:
            stem = os.path.splitext(key := fold(name))[0]
            for each in (key, stem):
                self.whole[each].append(name)
            # A spreadsheet drops an id's leading zeros.
            for each in {
                *_ends(key),
                *_ends(stem),
                re.sub(r"^0+(?=\d+$)", "#", stem.rpartition("/")[2]),
            }:
                self.ends[each].append(name)

    def parts(self, cell: str, of_ids: bool = True) -> list[str]:
        """What names one picture each. A name may itself hold what parts them."""
        if cell in self.present or fold(cell).replace("\\", "/") in self.ends:
            return [cell]
        return list(dict.fromkeys(filter(None, parts_of(cell, of_ids)))) or [cell]

    def __call__(self, part: str) -> list[str]:
        """The pictures that it may mean."""
        if part in self.present:
            return [part]
        forms = [part]
        if address := ADDRESS.fullmatch(part):
            paths = [address[1], unquote(address[1]), unquote_plus(address[1])]
            forms = [*paths, part] if URL.match(part) else [part, *paths]
        # The longest end of a path that fits any decides.
        keys = chain(*zip_longest(*map(_keys, dict.fromkeys(forms)), fillvalue="/"))
        return next(filter(None, (self.whole.get(key) or self.ends.get(key) for key in keys)), [])


def _keys(path: str) -> list[str]:
    key = re.sub(r"^(\d+)\.0$", r"\1", fold(path).replace("\\", "/").removeprefix("./"))
    # Only a picture's path may lie elsewhere than it says, and not a category such as shoes/7.
    return list(_ends(key)) if os.path.splitext(key)[1] in IMAGE_SUFFIXES else [key, f"#{key}"]


def _ends(path: str) -> Iterator[str]:
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))
