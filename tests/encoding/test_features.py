import re

import numpy as np
import pytest
import torch
from toys import small_model

from aspect_fsl.data.folders import read_folder
from aspect_fsl.encoding.features import encode


@pytest.fixture
def catalog(toys, tmp_path, monkeypatch):
    monkeypatch.setenv("ASPECT_FSL_CACHE", str(tmp_path))
    return read_folder(toys).subset(np.arange(10))


def images_encoded(model, catalog, precision="fp32"):
    counts = []
    hook = model.backbone.register_forward_pre_hook(lambda _, inputs: counts.append(len(inputs[0])))
    encode(model, catalog, precision)
    hook.remove()
    return sum(counts) - 1  # One blank image gives the shape.


def test_features_are_the_models_own_and_are_computed_once(catalog):
    model = small_model()
    assert images_encoded(model, catalog.subset(np.array([3, 1, 3]))) == 2
    assert images_encoded(model, catalog) == 8
    assert images_encoded(model, catalog) == 0
    direct = model.extract(model.image_processor()(list(catalog.sources))["pixel_values"])
    np.testing.assert_allclose(encode(model, catalog, "fp32"), direct.detach(), atol=1e-4)


def test_other_weights_size_or_precision_never_get_stale_features(catalog):
    model = small_model()
    encode(model, catalog, "fp32")
    assert images_encoded(model, catalog, "bf16") == 10
    assert images_encoded(small_model(image_size=48), catalog) == 10
    with torch.no_grad():
        next(model.backbone.parameters()).add_(1e-3)
    assert images_encoded(model, catalog) == 10


def test_the_cache_can_be_listed_and_cleared(catalog, command):
    model = small_model()
    encode(model, catalog, "fp32")
    assert re.search(r"test_resnet-32px-fp32-\w+\W+10\W", command("cache"))
    command("cache", "--clear")
    assert "no features" in command("cache")
    assert images_encoded(model, catalog) == 10
