"""What labels teach, with the words for their values or with the aspect that they correct."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from .aspect import Aspect, Parts, Term
from .fits import Fit, Fits
from .scope import Familiar, Limit, all_hold, strays
from .sorting import NO_VALUE, Sorting
from .teaching import from_labels
from .worded import Worded

# Of the labelled pictures, for a guess at what the aspect applies to to stand.
LEAST_INSIDE = 0.9


class Start(NamedTuple):
    """How an aspect sorted the sample before any label corrected it.

    Attributes:
        guesses: The value of each picture that it applies to.
        fit: The vocabulary's aspect, if it is one. Its list stays open.
        accuracy, tested: That of the guesses, if labels have tested it, and how many those were.
    """

    name: str
    sorting: Sorting
    guesses: list[str]
    kernel: Aspect
    fit: Fit | None
    accuracy: float | None = None
    tested: int = 0

    @classmethod
    def of(
        cls, name: str, sorting: Sorting, fits: Fits, fit: Fit | None, block: Term | None = None
    ) -> "Start":
        """`block` is the one that the guesses come from, unless the name tells."""
        sample, look = fits.basis.sample, fits.looks.get(name)
        block = block or (look.block.term if look else fits.basis.smoothed_looks)
        kernel = fit.kernel if fit else Aspect.of(block)
        places = sorting.shares(sample).argmax(dim=1)[all_hold(sorting.scopes, sample)]
        return cls(name, sorting, [sorting.values[each] for each in places.tolist()], kernel, fit)

    @property
    def values(self) -> list[str]:
        return list(dict.fromkeys([*self.guesses, *(self.fit.values if self.fit else ())]))


class Taught(NamedTuple):
    """`held_out` and `stability` are as `from_labels` gives them."""

    sorting: Sorting
    held_out: Tensor
    stability: Tensor


def taught(
    fits: Fits,
    values: list[str],
    labelled: Parts,
    labels: Tensor,
    vectors: Tensor | None = None,
    applies_to: Sequence[str] = (),
    start: Start | None = None,
    before: Sequence[Limit] = (),
) -> Taught:
    """
    Args:
        labels: Each labelled picture's shares of the values, (pictures, values).
        vectors: The values' words, if the model knows any.
        before: Its earlier scopes. What was a stray then stays one, unless it is labelled.
    """
    basis, code, words, scopes = fits.basis, fits.code, None, list[Limit]()
    sample = basis.sample
    if start:
        inside, scopes = all_hold(start.sorting.scopes, sample), list(start.sorting.scopes)
        places = labels.new_tensor(list(map(values.index, start.guesses))).long()
        guesses = F.one_hot(places, len(values)).to(labels)
        head, *tested = from_labels(
            basis, code, inside, labelled, labels, None, guesses, start.kernel, start.accuracy
        )
        head, every = start.fit.opened(head, values) if start.fit else (head, values)
        return Taught(Sorting(every, head, scopes), *tested)
    if vectors is not None:
        has_word = labels.new_tensor([each != NO_VALUE for each in values]).bool()
        vectors = vectors.where(has_word[:, None], vectors[has_word].mean(dim=0))
        worded = fits.typed(values, vectors, applies_to)
        if not applies_to and all_hold(worded.scopes, labelled).float().mean() < LEAST_INSIDE:
            worded = Worded(basis, vectors, None)
        code = code.joined(worded.block, sample) if worded.is_fitted else code
        words, scopes = worded.as_words, list(worded.scopes)
    elif applies_to:
        basis.reader.check_words()
    familiar = all_hold([each for each in before if isinstance(each, Familiar)], sample)
    inside = all_hold(scopes, sample) & familiar
    head, *tested = from_labels(basis, code, inside, labelled, labels, words)
    scopes += strays(basis, sample[familiar], labelled)
    return Taught(Sorting(values, head, scopes), *tested)
