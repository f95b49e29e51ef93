import shutil

import pytest

from aspect_fsl import build_index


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
def spoken(gallery, worded):
    """An index whose model knows words."""
    return build_index(gallery, gallery.parent / "index", model=worded)
