"""The gate's batched and fused arithmetic, beside loops over terms and pairs."""

from itertools import combinations

import pytest
import torch
from aspect_fsl.model.gate import LEAST_SHARE, Gate, candidates, evidence
from safetensors.torch import load_file
from torch.nn import functional as F

from aspect_fsl.model.aspect import Mask, Parts
from aspect_fsl.model.basis import Axes, Gallery
from aspect_fsl.model.bundled import GATE
from aspect_fsl.model.words import Values

SIZES = [20, 12]


def drawn(*shape):
    meaning = F.normalize(torch.randn(*shape, 16), dim=-1)
    return Parts(torch.randn(*shape, 8, 1, 1), torch.randn(*shape, sum(SIZES)), meaning)


@pytest.fixture(params=["searching", "matching"])
def task(request):
    """Four examples, and the arguments that come after them."""
    torch.manual_seed(0)
    gallery = Gallery(drawn(60), SIZES) if request.param == "searching" else None
    vocabulary = {name: Values.of(F.normalize(torch.randn(3, 16))) for name in "ab"}
    return drawn(1, 4), vocabulary, Mask(torch.rand(1, 8, 1, 1)), gallery


@pytest.fixture
def gate():
    (gate := Gate()).load_state_dict(load_file(GATE))
    return gate.requires_grad_(False)


def one_by_one(examples, vocabulary, mask, gallery):
    """The evidence, and each candidate as a term of its own."""
    present = torch.ones(1, 4, dtype=torch.bool)
    found = candidates(examples, present, list(vocabulary.values()), mask, SIZES, gallery)
    terms = [*found.terms, *(Axes(axis[None, :, None]) for axis in found.axes.T)]
    return evidence(found, examples, present, gallery), terms


def test_the_evidence_is_each_terms_own(task):
    (seen, terms), examples, gallery = one_by_one(*task), task[0], task[-1]
    usual = [term.distances(*gallery.pairs)[0] + 1e-6 for term in terms] if gallery else []
    for place, term in enumerate(terms):
        pairs = combinations(range(4), 2)
        gaps = [float(term.distances(examples[:, [a]], examples[:, [b]])) + 1e-6 for a, b in pairs]
        mean = torch.tensor(gaps).mean()
        expected = torch.stack([mean.log() / 3, min(gaps) / mean, max(gaps) / mean / 3])
        torch.testing.assert_close(seen.statistics[0, place, :3], expected, atol=1e-3, rtol=1e-3)
        if gallery:
            assert float(seen.scale[0, place]) == pytest.approx(
                float(usual[place].mean()), rel=1e-3
            )
            agreement = torch.corrcoef(torch.stack([usual[place], usual[0]]))[0, 1]
            assert float(seen.agreement[0, place, 0]) == pytest.approx(float(agreement), abs=1e-3)


def test_the_aspect_is_the_weighted_sum_of_the_terms(task, gate):
    (seen, terms), (examples, vocabulary, mask, gallery) = one_by_one(*task), task
    network, query, others = gate.searching if gallery else gate.matching, drawn(1, 1), drawn(1, 7)
    weights, expected = network(seen)[0], 0
    for weight, term, kind, scale in zip(weights, terms, seen.kinds, seen.scale[0], strict=True):
        if weight / weights.sum() >= LEAST_SHARE:
            expected += weight / network.units[kind] / scale * term.distances(query, others)
    aspect = gate.read(
        examples, torch.ones(1, 4, dtype=torch.bool), vocabulary, mask, SIZES, gallery
    )
    torch.testing.assert_close(aspect.distances(query, others), expected, atol=0, rtol=1e-3)


def test_a_task_is_read_alike_alone_and_padded_in_a_batch(task, gate):
    _, vocabulary, mask, gallery = task
    examples, query, others = drawn(3, 5), drawn(3, 1), drawn(3, 7)
    present = torch.arange(5) < torch.tensor([[5], [2], [3]])
    together = gate.read(examples, present, vocabulary, mask, SIZES, gallery).distances(
        query, others
    )
    for place, count in enumerate(present.sum(dim=1)):
        own = [place]
        alone = gate.read(
            examples[own, :count], present[own, :count], vocabulary, mask, SIZES, gallery
        )
        expected = alone.distances(query[own], others[own])
        torch.testing.assert_close(together[own], expected, atol=0, rtol=1e-3)
