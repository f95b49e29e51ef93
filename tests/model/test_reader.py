"""The reader's parts beside their formulas, and the reader itself on a device that has no float64."""

import numpy as np
import pytest
import torch
from sklearn.metrics import silhouette_score
from torch.nn import functional as F

from aspect_fsl import AspectCTMModel
from aspect_fsl.model.blocks import principal_axes
from aspect_fsl.model.calibration import calibration
from aspect_fsl.model.clusters import k_means, merged
from aspect_fsl.model.discovery import discovered
from aspect_fsl.model.gaussian_process import most_likely, posterior
from aspect_fsl.model.labelling import taught


def drawn(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.fixture
def embedded(worded, toys):
    """The model, and the toys' names and embeddings."""
    model, files = AspectCTMModel.from_pretrained(worded), sorted(toys.glob("images/*-[01]-?.png"))
    with torch.no_grad():
        yield (
            model,
            [e.name for e in files],
            model.embed(model.image_processor()(files).pixel_values),
        )


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
def test_principal_axes_are_the_singular_vectors(shape):
    axes, variances = principal_axes(points := drawn(*shape), 5)
    _, values, right = torch.linalg.svd(points - points.mean(dim=0))
    torch.testing.assert_close(variances, values[:5].square() / len(points))
    torch.testing.assert_close((right[:5] @ axes).abs(), torch.eye(5), atol=1e-4, rtol=0)


@pytest.mark.parametrize("count", [5, 40])
def test_the_posterior_mean_is_the_textbooks(count):
    points, new, targets = drawn(count, 12), drawn(3, 12, seed=1), drawn(count, 2, seed=2)
    noises = torch.linspace(0.1, 2, count)
    expected = new @ points.T @ torch.linalg.solve(points @ points.T + noises.diag(), targets)
    found = new @ posterior(points, 1 / noises) @ targets
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("are_right", [True, False])
def test_labels_find_their_block_against_the_prior_and_judge_the_words(are_right):
    targets = (F.one_hot(torch.arange(30) % 3) - 1 / 3) * 3**0.5
    blocks = drawn(4, 30, 16)
    blocks[2, :, :3] += 4 * targets
    blocks = F.normalize(blocks, dim=2)
    words = targets + 0.3 * drawn(30, 3) if are_right else drawn(30, 3, seed=5)
    weights, trust = most_likely(
        blocks @ blocks.mT, targets, 0 * words, torch.tensor([7, 1, 1, 1]) / 10
    )
    assert weights[2] > 0.7 * weights.sum()
    _, trust = most_likely(blocks[:1] @ blocks[:1].mT, targets, words, torch.ones(1))
    assert trust > 0.7 if are_right else trust < 0.3


@pytest.mark.parametrize("share", [0.4, 0.7, 1.0])
def test_confidence_comes_to_be_the_share_that_is_right(share):
    labels = F.one_hot(torch.arange(300) % 3).float()
    logits = 8 * labels.where(torch.arange(300)[:, None] < 300 * share, labels.roll(1, 1))
    gain, slip = calibration(logits, labels, torch.ones(300, dtype=torch.bool))
    confidence = (1 - slip) * (gain * logits).softmax(dim=1).max() + slip / 3
    assert float(confidence) == pytest.approx(share, abs=0.07)


def test_clusters_are_merged_to_the_number_that_there_are():
    numbers = torch.arange(120) % 4
    points = F.normalize(3 * F.one_hot(numbers, 8) + 0.4 * drawn(120, 8))
    members, clearness = merged(points, k_means(points, 12), 0.99)
    assert (members.T @ F.one_hot(numbers).float()).amax(dim=1).tolist() == [30] * 4
    assert clearness == pytest.approx(silhouette_score(points, numbers), abs=1e-3)


def test_a_task_is_read_alike_alone_padded_and_with_a_repeated_example(embedded):
    model, _, embeddings = embedded
    parts, tasks = model.parts(embeddings)[None], [[0, 24, 48, -1], [0, 24, 48, 24], [3, 9, 14, 20]]
    together = model.read(embeddings, torch.tensor(tasks)).distances(parts[:, :1], parts)
    alone = model.read(embeddings, torch.tensor([tasks[0][:3]])).distances(parts[:, :1], parts)
    torch.testing.assert_close(together[:2], alone.expand(2, -1), rtol=1e-3, atol=1e-4)


def test_a_checkpoint_alone_reads_all_that_an_index_does_in_few_blocks(embedded):
    model, names, embeddings = embedded
    fits = model.fit_basis(embeddings)
    assert [each.name for each in discovered(fits)[:2]] == ["colour", "side"]
    places = fits["colour"].sorting(fits.basis.sample)[:, 1].long()
    assert [fits["colour"].sorting.values[e] for e in places] == [e.split("-")[0] for e in names]
    shown = model.read(embeddings, torch.tensor([[0, 24, 48]]), fits)
    assert len(fits.code.blocks) > 20
    assert sum(bool(weight) for weight, _ in shown.terms) == 4


class OnAppleGpu(torch.Tensor):
    """All that comes of one is one too, until it is moved to the CPU."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        found = super().__torch_function__(function, types, args, kwargs)
        if function is torch.Tensor.cpu:
            return found.as_subclass(torch.Tensor)
        assert getattr(function, "__name__", "") == "__get__" or not (
            isinstance(found, cls) and found.dtype == torch.float64
        ), f"{function} makes float64 on the device"
        return found


def test_nothing_is_float64_on_the_device(embedded):
    model, names, embeddings = embedded
    embeddings = embeddings.as_subclass(OnAppleGpu)
    with pytest.raises(AssertionError, match="float64"):
        embeddings.double()
    fits, groups = model.fit_basis(embeddings), torch.tensor([[[0, 5], [24, 30], [48, 57]]])
    parts, colours = fits.basis.sample[None], np.array([each[0] for each in names])
    distances = model.read(embeddings, groups, fits).distances(parts[:, :1], parts)[0]
    assert set(colours[distances.argsort()[:24]]) == {"b"}
    labels = torch.eye(3).repeat_interleave(2, dim=0)
    head = taught(fits, list("bgr"), fits.basis.sample[groups.flatten()], labels).sorting.head
    assert np.array(list("bgr"))[head.shares(fits.basis.sample).argmax(dim=1)].tolist() == [
        *colours
    ]
    assert discovered(fits)[0].name == "colour"
