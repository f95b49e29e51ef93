import math

import numpy as np
import pytest
import torch

from aspect_fsl.data.sampling import sample_tasks
from aspect_fsl.evaluation.scoring import Distances
from aspect_fsl.losses.aspect import all_pairs_loss, allowing_slips, gallery_loss
from aspect_fsl.losses.classic import lifted_structure_loss, matching_loss
from aspect_fsl.model.aspect import Aspect, Mask, Parts
from aspect_fsl.training.batches import TaskBatches
from aspect_fsl.training.objectives import AspectObjective

GRID = np.indices([3, 3, 3]).reshape(3, -1).T
TASKS = sample_tasks(GRID, ["a", "b", "c"], 12, np.random.default_rng(0))


def naive(loss, distances, pair, answer, negative):
    if loss == "triplet":
        return max(0, 0.3 + distances[answer] - distances[negative])
    others = [each for place, each in enumerate(distances) if place != answer]
    others += [pair] if loss == "triangle" else []
    return math.log(1 + sum(math.exp(distances[answer] - each) for each in others))


@pytest.mark.parametrize("loss", ["tuplet", "triplet", "triangle"])
def test_a_loss_is_its_formula_summed_over_an_episode(loss):
    torch.manual_seed(0)
    distances, pair = 3 * torch.rand(12, 6), 3 * torch.rand(12)
    distances[::2, 5] = torch.inf
    rows = zip(distances.tolist(), pair.tolist(), TASKS.answer, TASKS.negative, strict=True)
    expected = sum(naive(loss, *row) for row in rows) / 4
    found = AspectObjective(loss, margin=0.3).of_distances(Distances(distances, pair), TASKS)
    assert found.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("loss", ["tuplet", "triplet", "triangle"])
@pytest.mark.parametrize("scale", [0, 1e4])
def test_gradients_are_finite_for_identical_and_for_distant_points(loss, scale):
    points = (scale * torch.randn(27, 4, 1, 1)).requires_grad_()
    aspect, parts = Aspect.of(Mask(torch.ones(1, 4, 1, 1))), Parts(points, torch.zeros(27, 0))
    AspectObjective(loss, 0.1).of_distances(Distances.of(aspect, parts, TASKS), TASKS).backward()
    assert points.grad.isfinite().all()


def test_the_gallery_loss_scores_right_answers_among_the_known():
    distances, verdicts = [1.0, 2.0, 0.5, 0.1], [1, 1, -1, 0]
    total = sum(math.exp(-each) for each in distances[:3])
    expected = -sum(math.log(math.exp(-each) / total) for each in distances[:2]) / 2
    found = gallery_loss(torch.tensor([distances] * 2), torch.tensor([verdicts, [0] * 4]))
    assert found.tolist() == pytest.approx([expected, 0])


def test_verdicts_follow_the_table_and_leave_empty_cells_open():
    codes = dict(zip("abc", GRID.T.copy(), strict=True))
    codes["a"][np.setdiff1d(np.arange(27), TASKS.query)[::2]] = -1
    batch = TaskBatches(TASKS, codes).collate(np.arange(27), [0, 1, 2, 3])
    for query, aspect, row in zip(
        TASKS.query, TASKS.aspect, batch["targets"].verdicts, strict=True
    ):
        for image, verdict in zip(batch["inputs"].tolist(), row, strict=True):
            value, wanted = codes[aspect][[image, query]]
            assert verdict == (0 if image == query or value < 0 else 1 if value == wanted else -1)


@pytest.mark.parametrize(
    "loss",
    [
        lambda points: gallery_loss(points, torch.tensor([[1, -1, 0, 0]] * 4)).sum(),
        lambda points: all_pairs_loss(points, torch.eye(4).bool(), torch.eye(4).flip(0).bool()),
        lambda points: matching_loss(points, torch.tensor([0, 0, 1, 1]), 10),
        lambda points: lifted_structure_loss(points, torch.tensor([0, 0, 1, 1]), 1),
    ],
)
def test_half_precision_gives_the_loss_of_full_precision(loss):
    points = torch.rand(4, 4, generator=torch.Generator().manual_seed(0))
    assert float(loss(points.half())) == pytest.approx(float(loss(points)), rel=0.01)


def test_a_slip_costs_at_most_what_its_share_makes_it():
    losses = allowing_slips(torch.tensor([0.0, 1e4]), 0.1, torch.tensor([2, 5]))
    torch.testing.assert_close(losses, -torch.tensor([0.95, 0.02]).log())
