"""Positions along ordered values, on made-up embeddings in which one direction is the order."""

import pytest
import torch
from scipy.stats import spearmanr
from torch.nn import functional as F

from aspect_fsl import AspectCTMModel
from aspect_fsl.model.graphs import flattened, restored
from aspect_fsl.model.labelling import taught
from aspect_fsl.model.ordering import fit_position
from aspect_fsl.model.teaching import Head
from aspect_fsl.model.words import Values

COUNT = 240
GRADES = torch.arange(COUNT) % 4
RANKS = torch.arange(4.0)


@pytest.fixture(scope="module")
def world(_joined):
    """The fits of the first 200 pictures, all pictures, and the true amount that each one's grade rounds."""
    model, generator = AspectCTMModel.from_pretrained(_joined), torch.Generator().manual_seed(0)
    with torch.no_grad():
        width = model.embed(torch.zeros(1, 3, 32, 32)).shape[1]
        causes = torch.randn(COUNT, 6, generator=generator)
        causes[:, 0] = amounts = GRADES + torch.rand(COUNT, generator=generator) - 0.5
        embeddings = causes @ torch.randn(6, width, generator=generator)
        embeddings = (embeddings + torch.randn(COUNT, width, generator=generator)) / width**0.5
        yield model.fit_basis(embeddings[:200]), model.parts(embeddings), amounts


def fitted(world, rows, values=GRADES, ranks=RANKS):
    fits, pictures, _ = world
    labels, names = F.one_hot(values[rows], len(ranks)).float(), list("abcde")[: len(ranks)]
    head = taught(fits, names, pictures[rows], labels).sorting.head
    return fit_position(fits, head, pictures[rows], labels, ranks)


def positions(world, *args, **options):
    return fitted(world, *args, **options).points(world[1])[:, 0]


def test_new_pictures_are_ordered_also_within_a_value(world):
    found, amounts = positions(world, torch.arange(40))[200:], world[2][200:]
    assert spearmanr(found, amounts)[0] > 0.9
    middle = GRADES[200:] == 1
    assert spearmanr(found[middle], amounts[middle])[0] > 0.4


def test_positions_span_the_ranks_without_ties(world):
    found = positions(world, torch.arange(80))
    assert 0 <= found.min() < 0.3
    assert 2.7 < found.max() <= 3
    assert len(found.unique()) > 0.98 * COUNT


def test_the_ranks_and_not_the_heads_own_order_say_where_a_value_lies(world):
    places = torch.tensor([2, 0, 3, 1])
    shuffled = positions(world, torch.arange(40), places[GRADES], places.argsort().float())
    assert spearmanr(shuffled, world[2])[0] > 0.9


def test_a_value_that_has_no_label_lies_between_its_neighbours(world):
    found = positions(world, (GRADES[:60] != 2).nonzero()[:, 0])
    means = [found[each == GRADES].mean() for each in range(4)]
    assert means[1] + 0.3 < means[2] < means[3] - 0.3


def test_a_value_outside_the_order_moves_no_position_to_an_end(world):
    values = GRADES.where(torch.arange(COUNT) % 5 > 0, 4)
    found = positions(world, torch.arange(60), values, F.pad(RANKS, (0, 1), value=torch.nan))
    assert spearmanr(found, world[2])[0] > 0.85
    assert found.max() <= 3


def test_with_no_label_it_follows_the_words(world):
    fits, pictures, amounts = world
    means = torch.stack([pictures.meaning[each == GRADES].mean(dim=0) for each in range(4)])
    head = Head.of_words(Values(means - means.mean(dim=0), torch.zeros(4)))
    expected = head.shares(pictures) @ RANKS
    found = fit_position(fits, head, pictures[:0], torch.zeros(0, 4), RANKS).points(pictures)
    assert spearmanr(found[:, 0], expected)[0] > 0.95
    assert spearmanr(found[:, 0], amounts)[0] > 0.7


def test_one_label_gives_finite_positions(world):
    assert positions(world, torch.arange(1)).isfinite().all()


def test_it_is_stored_whole_and_takes_any_leading_dimensions(world):
    position, pictures = fitted(world, torch.arange(20)), world[1]
    again = restored(*flattened(position)).points(pictures[None])
    torch.testing.assert_close(again, position.points(pictures)[None])
