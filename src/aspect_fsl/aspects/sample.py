"""What a reader makes of the pictures that stand for a collection."""

import numpy as np

from aspect_fsl.aspects.looks import Looks
from aspect_fsl.aspects.marks import Traits
from aspect_fsl.aspects.ridge import Basis
from aspect_fsl.aspects.scan import as_tensor
from aspect_fsl.memory import Memory
from aspect_fsl.model.gallery import LEAST_PICTURES, Gallery
from aspect_fsl.model.reader import Reader


class Sample:
    """
    Attributes:
        encoder: The identity of what made its embeddings.
        gallery: None if the pictures are too few to say how the collection varies.
    """

    def __init__(self, reader: Reader, rows: np.ndarray, encoder: str) -> None:
        self.reader, self.encoder, self._memory = reader, encoder, Memory()
        self.parts = reader.parts(as_tensor(reader, rows))
        enough = len(rows) >= LEAST_PICTURES
        self.gallery = Gallery(self.parts, reader.layout.sizes) if enough else None

    @property
    def seen_by_gate(self) -> Gallery | None:
        return self.gallery if self.reader.layout.meaning else None

    @property
    def traits(self) -> Traits:
        return self._memory.get("traits", None, lambda: Traits(self.reader, self.parts))

    @property
    def basis(self) -> Basis:
        return self._memory.get(
            "basis", None, lambda: Basis.of(self.parts, self.reader.layout.sizes)
        )

    @property
    def looks(self) -> Looks:
        return self._memory.get("looks", None, lambda: Looks.of(self.reader, self.parts))
