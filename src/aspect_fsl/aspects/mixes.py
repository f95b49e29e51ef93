"""Several aspects as one distance, such as a picture's and some words'."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from aspect_fsl.model.aspect import Aspect, Parts, Term


@dataclass(frozen=True)
class Mix(Term):
    """exp(-score). In each aspect the sample's best picture scores an equal share of 1, and a typical one 0.

    Attributes:
        aspects: Each with its typical distance, and how far below that counts as 1.
    """

    aspects: Sequence[tuple[Aspect, Tensor, Tensor]]

    @classmethod
    def of(cls, aspects: Sequence[Aspect], query: Parts, sample: Parts) -> "Mix":
        found = []
        for aspect in aspects:
            usual = aspect.distances(query, sample)
            span = (usual.mean() - usual.min()).clamp(min=0.05 * usual.mean() + 1e-9)
            found.append((aspect, usual.mean(), span * len(aspects)))
        return cls(found)

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        each = [(e.distances(query, candidates) - usual) / span for e, usual, span in self.aspects]
        return sum(each[1:], each[0]).exp()
