"""What a search asks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from aspect_fsl.aspects.marks import MAX_MARKS
from aspect_fsl.aspects.scope import Scope
from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.task_forms import MAX_EXAMPLES, check_examples
from aspect_fsl.regions import checked_box
from aspect_fsl.search.snapshot import Pictures, listed
from aspect_fsl.vocabulary.entries import phrases

MAX_GROUPED = 1000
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
    made: Aspect | None = None
    scope: Scope | None = None

    @classmethod
    def given(cls, query: ImageSource | None, **asked: Any) -> "Query":
        """As a user gives them."""
        for key, what in {"examples": "examples", "like": "likes", "dislike": "dislikes"}.items():
            asked[key] = listed(asked.get(key), what)
        if not isinstance(groups := asked.get("groups"), list | tuple | None) or not all(
            isinstance(each, list | tuple) for each in groups or ()
        ):
            raise InputError("Give the groups as lists of images, such as [[a1, a2], [b1, b2]].")
        asked["groups"] = list(map(list, groups or ()))
        asked["applies_to"] = phrases(asked.get("applies_to"), "applies_to")
        return cls(query, **asked)

    def __post_init__(self) -> None:
        check_examples(len(self.examples))
        reading.check_one_way(
            examples=self.examples or None,
            aspect=self.aspect or None,
            values=self.values,
            group=self.groups or None,
        )
        self._check_groups()
        if self.top_k < 1:
            raise InputError(f"top_k must be at least 1, not {self.top_k}.")
        if len(self.marks) > MAX_MARKS:
            raise InputError(f"The limit is {MAX_MARKS:,} likes and dislikes; give fewer.")
        if self.text is not None and not (isinstance(self.text, str) and self.text.strip()):
            raise InputError("The text is empty; give some words, such as 'a striped shirt'.")
        reading.check_one_way(box=self.box, focus=self.focus)
        if self.box is not None:
            checked_box(self.box)
        if self.focus is not None and not (isinstance(self.focus, str) and self.focus.strip()):
            raise InputError("The focus is empty; name a part of the query, such as 'shoes'.")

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
    def of_a_part(self) -> bool:
        return self.box is not None or self.focus is not None

    @property
    def marks(self) -> list[ImageSource]:
        return [*self.like, *self.dislike]


def described(picture: object, otherwise: str) -> str:
    """For a message: its name or path, if it has one."""
    return str(picture) if isinstance(picture, str) or hasattr(picture, "__fspath__") else otherwise
