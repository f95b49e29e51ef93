"""An aspect from words to search for."""

from dataclasses import dataclass

from torch import Tensor

from aspect_fsl.model.aspect import Aspect, Parts, Term
from aspect_fsl.model.reader import Reader
from aspect_fsl.model.reading import encode_words


@dataclass(frozen=True)
class Text(Term):
    """The squared distance of a picture's meaning from some words', whatever the query."""

    words: Tensor

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        return (candidates.meaning - self.words).square().sum(dim=2)


def from_text(reader: Reader, text: str) -> Aspect:
    return Aspect.of(Text(encode_words(reader, [text])[0]))
