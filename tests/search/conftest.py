import pytest

from aspect_fsl import build_index


@pytest.fixture
def index(gallery, trained):
    return build_index(gallery, gallery.parent / "index", model=trained)
