"""Training on the shapes with an attribute that is no aspect."""

import pytest
import torch
from toys import QUICK

from aspect_fsl import AspectCTMConfig, AspectCTMModel, InputError, train
from aspect_fsl.losses.aspect import shared_loss
from aspect_fsl.shapes.dataset import read_shapes
from aspect_fsl.training.recipes.table import FromTable
from aspect_fsl.training.settings import Settings

ASPECTS = ["shape", "stretch", "thickness", "pattern"]


def test_the_attribute_varies_but_decides_no_answer(shapes):
    catalog = read_shapes(shapes)
    recipe = FromTable.for_catalog(catalog, Settings(ASPECTS))(catalog, Settings(ASPECTS), 0)
    colour = catalog.codes(["color"])[:, 0]
    for tasks in (recipe.batches.tasks, recipe.validation):
        assert set(tasks.aspect) == set(ASPECTS)
        shared = colour[tasks.query] == colour[tasks.candidate(tasks.answer)]
        assert shared.mean() == pytest.approx(0.5, abs=0.05)


def test_it_is_read_all_the_same(shapes, tmp_path):
    model = train(shapes, output_dir=tmp_path, aspects=ASPECTS, **QUICK | {"max_steps": 150})
    assert AspectCTMModel.from_pretrained(tmp_path).config.spare_dim == 16
    assert model.config.provenance["results"]["fsl_accuracy_by_aspect"]["color"] > 0.8


def test_the_shared_loss_is_its_formula():
    sets = torch.tensor([[[0.0], [1.0]], [[3.0], [3.0]]])
    expected = torch.tensor([1 - 9.0, 0 - 4.0]).exp().log1p() + 2 * torch.tensor([0.5, 0])
    torch.testing.assert_close(shared_loss(sets, pull=2), expected)


@pytest.mark.parametrize("settings", [{"spare_dim": 64}, {"spare_dim": 8, "traversal": "ctm"}])
def test_spare_dimensions_that_cannot_be_are_refused(settings):
    with pytest.raises(InputError, match="spare_dim"):
        AspectCTMConfig(**settings)
