"""The pictures that were dropped onto the explorer's page."""

import hashlib
import io
from collections import OrderedDict

from aspect_fsl.ingest.thumbnails import KEPT
from aspect_fsl.model.images import ImageSource, read_scaled
from aspect_fsl.stores.base import NotFound

MOST_UPLOADS = 128


class Uploads(OrderedDict[str, bytes]):
    """The latest pictures that were dropped in, scaled down, by their content."""

    def keep(self, picture: ImageSource) -> dict[str, str]:
        read_scaled(picture, KEPT).save(file := io.BytesIO(), "png")
        self[key := hashlib.sha256(file.getvalue()).hexdigest()[:16]] = file.getvalue()
        self.move_to_end(key)
        while len(self) > MOST_UPLOADS:
            self.popitem(last=False)
        return {"upload": key}

    def __missing__(self, key: str) -> bytes:
        raise NotFound("A picture that was dropped in is no longer here; drop it in again.")
