"""What a search asks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource, is_one_picture
from aspect_fsl.model.marks import MAX_MARKS
from aspect_fsl.model.scope import Limit
from aspect_fsl.model.task_forms import MAX_EXAMPLES, check_examples
from aspect_fsl.regions import checked_box
from aspect_fsl.search.snapshot import Pictures, listed, named
from aspect_fsl.vocabulary.entries import phrases

MAX_GROUPED, MAX_CHANGES = 1000, 8
Where = Mapping[str, Any]


@dataclass(frozen=True)
class Query:
    """The arguments of `Index.search`.

    Attributes:
        made, scope: What a saved search puts in place of the aspect, and of what that applies to.
    """

    query: ImageSource | None
    examples: Pictures = ()
    aspect: reading.Names | None = None
    values: Sequence[str] | None = None
    text: str | None = None
    like: Pictures = ()
    dislike: Pictures = ()
    where: Where | None = None
    top_k: int = 10
    exact: bool = False
    box: Sequence[float] | None = None
    focus: str | None = None
    groups: Sequence[Pictures] = ()
    applies_to: Sequence[str] = ()
    change: Mapping[str, Any] = field(default_factory=dict)
    differ: Sequence[str] = ()
    min_score: float | None = None
    one_per: str | None = None
    exclude_query: bool = False
    offset: int = 0
    made: Aspect | None = None
    scope: Limit | None = None

    @classmethod
    def given(cls, query: ImageSource | None, **asked: Any) -> "Query":
        """As a user gives them."""
        for key, what in {"examples": "examples", "like": "likes", "dislike": "dislikes"}.items():
            asked[key] = listed(asked.get(key), what)
        if not isinstance(groups := asked.get("groups"), list | tuple | None) or not all(
            isinstance(each, Iterable) and not is_one_picture(each) for each in groups or ()
        ):
            raise InputError("Give the groups as lists of images, such as [[a1, a2], [b1, b2]].")
        asked["groups"] = [listed(each, "groups") for each in groups or ()]
        asked["applies_to"] = phrases(asked.get("applies_to"), "applies_to")
        asked["change"], differ = asked.get("change") or {}, asked.get("differ")
        asked["differ"] = [differ] if isinstance(differ, str) else differ or ()
        return cls(named(query), **asked)

    def __post_init__(self) -> None:
        check_examples(len(self.examples))
        reading.check_one_way(
            examples=self.examples or None,
            aspect=self.aspect or None,
            values=self.values,
            group=self.groups or None,
        )
        self._check_groups()
        self._check_changes()
        self._check_page()
        if len(self.marks) > MAX_MARKS:
            raise InputError(f"The limit is {MAX_MARKS:,} likes and dislikes; give fewer.")
        if self.text is not None and not _is_text(self.text):
            raise InputError("The text is empty; give some words, such as 'a striped shirt'.")
        reading.check_one_way(box=self.box, focus=self.focus)
        if self.box is not None:
            checked_box(self.box)
        if self.focus is not None and not _is_text(self.focus):
            raise InputError("The focus is empty; name a part of the query, such as 'shoes'.")

    def _check_changes(self) -> None:
        if not (isinstance(self.change, Mapping) and all(map(_is_text, self.change))):
            raise InputError(
                'Give change as a mapping from aspects to new values, such as {"colour": "blue"}.'
            )
        if not (isinstance(self.differ, list | tuple) and all(map(_is_text, self.differ))):
            raise InputError(
                'Give differ as the name of an aspect, such as "flavour", or as a list.'
            )
        if len(self.change) + len(self.differ) > MAX_CHANGES:
            raise InputError(f"The limit is {MAX_CHANGES} aspects to change; give fewer.")
        for name, value in self.change.items():
            is_blank = isinstance(value, str) and not value.strip()
            if is_blank or isinstance(value, list | tuple | set | Mapping | None):
                raise InputError(
                    f"Give one new value of {name}, as a word or a picture; for any other, use differ."
                )

    def _check_page(self) -> None:
        if self.top_k < 1:
            raise InputError(f"top_k must be at least 1, not {self.top_k}.")
        if not (isinstance(self.offset, Integral) and self.offset >= 0):
            raise InputError(f"offset must be a whole number from 0 up, not {self.offset!r}.")
        least = self.min_score
        if least is not None and not (isinstance(least, Real) and 0 <= least <= 1):
            raise InputError(f"min_score must be a number from 0 to 1, not {least!r}.")
        if self.one_per is not None and not _is_text(self.one_per):
            raise InputError('Give one_per as the name of one column, or as "copies".')

    def _check_groups(self) -> None:
        for number, group in enumerate(self.groups, start=1):
            if len(group) < 2:
                has = f"only {described(group[0], 'one picture')}" if group else "no picture"
                raise InputError(
                    f"Group {number} has {has}; give each group at least two that are alike in the "
                    "aspect, or give single pictures as examples."
                )
        if len(self.groups) == 1:
            raise InputError(
                "One group shows nothing to differ from; add another, or give its pictures as likes."
            )
        if len(self.groups) > MAX_EXAMPLES or sum(map(len, self.groups)) > MAX_GROUPED:
            raise InputError(
                f"The limit is {MAX_EXAMPLES} groups, of {MAX_GROUPED:,} pictures in all; give fewer."
            )

    def check_subject(self) -> None:
        """A saved aspect needs none, and may bring its own."""
        if self.query is not None:
            return
        if self.of_a_part:
            raise InputError(
                "A box or a focus is a part of a query; give a picture too, or search by --text."
            )
        if self.changes and not self.like:
            raise InputError("change and differ say how to be unlike a picture; give a query too.")
        if not (self.text or self.like):
            raise InputError("Nothing to search for; give a query picture, --text or --like.")
        if self.told and not self.like:
            raise InputError("An aspect says how to be like a picture; give a query picture too.")

    @property
    def told(self) -> bool:
        """Whether the aspect is given."""
        ways = self.examples, self.groups, self.aspect, self.made
        return any(ways) or self.values is not None

    @property
    def changes(self) -> bool:
        return bool(self.change or self.differ)

    @property
    def of_a_part(self) -> bool:
        return self.box is not None or self.focus is not None

    @property
    def marks(self) -> list[ImageSource]:
        return [*self.like, *self.dislike]


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def described(picture: object, otherwise: str) -> str:
    """For a message: its name or path, if it has one."""
    return str(picture) if isinstance(picture, str) or hasattr(picture, "__fspath__") else otherwise
