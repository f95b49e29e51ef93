import numpy as np
import pytest
import torch
from PIL import Image
from toys import QUICK

from aspect_fsl import AspectCTMModel, train
from aspect_fsl.data.sampling import sample_tasks
from aspect_fsl.evaluation.scoring import Distances, Projection, calibration_error
from aspect_fsl.model.aspect import Parts
from aspect_fsl.training.calibration import fit_temperature


def test_the_fitted_temperature_is_the_one_that_made_the_answers():
    rng = np.random.default_rng(0)
    tasks = sample_tasks(np.indices([3, 3]).reshape(2, -1).T, ["a", "b"], 8000, rng)
    gap = np.abs(rng.normal(0, 6, len(tasks)))
    lead = np.where(rng.random(len(tasks)) < 1 / (1 + np.exp(-gap / 3)), gap, -gap)
    distances = Distances(
        torch.tensor(20 + lead[:, None] * (np.arange(2) != tasks.answer[:, None])), None
    )
    temperature = fit_temperature(distances, tasks)
    assert temperature == pytest.approx(3, rel=0.1)
    assert calibration_error(distances, tasks, temperature) < 0.02
    assert calibration_error(distances, tasks, 0.1) > 0.15


def project(points, examples, present):
    return Projection(examples, present).points(Parts(None, points))


def test_projection_sees_only_the_directions_in_which_examples_differ():
    examples = torch.tensor([[[1.0, 5.0], [3.0, 5.0], [99.0, 99.0]]])
    points = torch.tensor([[[2.0, 0.0], [2.0, 7.0], [5.0, 0.0]]])
    found = project(points, examples, torch.tensor([[True, True, False]]))[0]
    assert (found - found[0]).square().sum(dim=1).tolist() == pytest.approx([0, 0, 9])
    assert not project(
        points, examples[:, :1].expand(-1, 3, -1), torch.ones(1, 3, dtype=bool)
    ).any()


def test_a_head_that_learned_nothing_gives_way_to_the_untrained_method(toys, tmp_path):
    options, leads = QUICK | {"aspects": "colour,size,side", "learning_rate": 30.0}, []
    # One split has 36 test pictures, and its lead varies by about 0.04.
    for seed in range(5):
        folder = tmp_path / str(seed)
        model = train(toys, output_dir=folder, max_steps=2, seed=seed, **options)
        assert AspectCTMModel.from_pretrained(folder).config.alignment_weight > 0
        report = model.config.provenance["results"]
        leads.append(report["fsl_accuracy"] - report["controls"]["untrained"]["fsl_accuracy"])
    assert np.mean(leads) > -0.02


@pytest.mark.slow
def test_the_background_is_stored_with_the_model(toys, tmp_path):
    train(toys, output_dir=tmp_path, background="#102030", max_steps=1, **QUICK)
    processor = AspectCTMModel.from_pretrained(tmp_path).image_processor()
    clear, filled = Image.new("RGBA", (8, 4)), Image.new("RGB", (8, 8), "#102030")
    assert torch.equal(processor(clear)["pixel_values"], processor(filled)["pixel_values"])
