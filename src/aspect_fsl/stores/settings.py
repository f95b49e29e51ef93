"""What a store remembers of a collection as a whole."""

import hashlib
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

# Version 1 did not record what made its embeddings.
UNNAMED_ENCODER = "0" * 24
# The `folder` of pictures that came as a `datasets.Dataset`, and how it begins if they were files.
DATASET, DATASET_OF = "a Dataset", "a Dataset of "
# The version of the index since which files have been read as they are now.
READING = 4


def digest(*things: object) -> str:
    """A name for texts, numbers and bytes, and for lists and mappings of them."""
    found = hashlib.sha256()
    for each in things:
        found.update(each if isinstance(each, bytes) else ascii(each).encode())
    return found.hexdigest()[:24]


@dataclass(frozen=True)
class StoredModel:
    """The files of the model that the user chose. A store never opens them.

    Attributes:
        files: The checksum of each.
        published: The id and revision of each part that the files leave out.
        source: Where to get it again: a bundled model's name, a folder or a repository.
    """

    name: str
    files: dict[str, int]
    published: dict[str, dict[str, str]]
    source: str | None = None


@dataclass(frozen=True)
class TableSettings:
    """How to read the user's table again.

    Attributes:
        source: Its path from the pictures' folder, unless it is the folder's own.
        multiple: The columns whose cells hold several values.
        decimal: The decimal mark of its numbers, if the user named one.
        mixed: Whether the table as read may also hold cells that the user set, as in version 2.
        ending: A digest of a feed's last picture, if that feed ended in a line break.
    """

    source: str | None = None
    file_column: str | None = None
    encoding: str = "utf-8"
    multiple: list[str] = field(default_factory=list)
    mixed: bool = False
    decimal: str = ""
    ending: str = ""


@dataclass(frozen=True)
class Settings:
    """
    Attributes:
        encoder: The identity of what made the embeddings, which it ran in `precision`.
        half: Whether embeddings are kept in 16 bits.
        folder: Where the pictures lay when they were indexed, and `relative` the way from the index.
        fetched: Whether that is a feed's file, a bucket's URL or a `DATASET`.
        columns: The headings, of the table and of the cells that the user set.
        sample: The hashes of the pictures that stand for the collection.
        unsampled: How many pictures have come or gone since those were drawn.
        built: A name for the last time that the folder was indexed. It begins with the `lineage`.
        regions: Whether every picture has its windows.
        reading: The `READING` that the embeddings of the present pictures agree with.
        oldest_reading: The same for all embeddings, also those of pictures that are gone.
        rereads: How often some have been replaced, since their files had been misread.
    """

    encoder: str
    precision: str
    half: bool
    model: StoredModel
    folder: str
    relative: str = ""
    table: TableSettings = field(default_factory=TableSettings)
    columns: list[str] = field(default_factory=list)
    sample: list[int] = field(default_factory=list)
    unsampled: int = 0
    next_id: int = 0
    built: str = ""
    regions: bool = False
    fetched: bool = False
    reading: int = 3
    oldest_reading: int = 3
    rereads: int = 0

    @property
    def lineage(self) -> str:
        """It stays the same until another collection takes this one's place."""
        return self.built[:16]

    @property
    def is_of_dataset(self) -> bool:
        return self.folder.startswith(DATASET)

    @property
    def place(self) -> Path:
        """Where its files may still lie."""
        return Path(self.folder.removeprefix(DATASET_OF))

    @cached_property
    def epoch(self) -> str:
        """It stays the same for as long as the model, the sample and every content's embedding do."""
        return digest(self.encoder, self.model.name, self.sample, *filter(None, [self.rereads]))

    def to_json(self) -> dict[str, Any]:
        """`asdict` of the whole would copy the sample hash by hash, at every write."""
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        return own | {"model": asdict(self.model), "table": asdict(self.table)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Settings":
        parts = {"model": StoredModel(**stored["model"]), "table": TableSettings(**stored["table"])}
        return cls(**dict(stored, **parts))
