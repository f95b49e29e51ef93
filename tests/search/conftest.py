import shutil

import pytest

from aspect_fsl import build_index
from aspect_fsl.model.backbones import TimmStages


@pytest.fixture
def gallery(toys, tmp_path):
    (tmp_path / "gallery").mkdir()
    for image in toys.glob("images/*-0-*.png"):
        shutil.copy(image, tmp_path / "gallery")
    return tmp_path / "gallery"


@pytest.fixture
def index(gallery, trained):
    return build_index(gallery, gallery.parent / "index", model=trained)


@pytest.fixture
def encoded(monkeypatch):
    """The sizes of the batches that reach a backbone, less the blank that only gives a shape."""
    sizes, forward = [], TimmStages.forward

    def spy(self, pixels):
        if pixels.std(dim=(2, 3)).sum() > 1e-4:
            sizes.append(len(pixels))
        return forward(self, pixels)

    monkeypatch.setattr(TimmStages, "forward", spy)
    return sizes


@pytest.fixture
def spoken(gallery, worded):
    """An index whose model knows words."""
    return build_index(gallery, gallery.parent / "index", model=worded)
