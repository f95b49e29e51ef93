import pytest
import torch

from aspect_fsl.close_points import NOTHING, Keys, closest


def found_by(points, count, keys):
    found = torch.full((len(points), count), NOTHING)
    for block, own in closest(points, points, count, keys):
        found[block, : own.shape[1]] = own
    return found


@pytest.fixture
def points():
    return torch.randn(4000, 6, generator=torch.Generator().manual_seed(0))


def test_it_finds_nearly_all_of_the_closest_and_never_the_point_itself(points):
    found = found_by(points, 5, Keys(own := torch.arange(len(points)), own))
    right = torch.cdist(points, points).fill_diagonal_(torch.inf).topk(5, largest=False).indices
    assert (found == right).float().mean() > 0.98
    assert not (found == own[:, None]).any()


@pytest.mark.parametrize("groups", [4, 20, 500])
def test_it_gives_the_closest_of_each_other_group(points, groups):
    numbers = torch.arange(len(points)) % groups
    gaps, places = torch.cdist(points, points).unflatten(1, (-1, groups)).min(dim=1)
    gaps[torch.arange(len(points)), numbers] = torch.inf
    best = gaps.topk(count := min(5, groups - 1), largest=False).indices
    found = found_by(points, 5, Keys(numbers, numbers, one_each=True))
    assert (found[:, :count] == places.gather(1, best) * groups + best).float().mean() > 0.98
    assert (found[:, count:] == NOTHING).all()


def test_equal_points_all_get_their_hits():
    found = found_by(torch.ones(3000, 4), 3, Keys(own := torch.arange(3000), own))
    assert all(len({*row, place, NOTHING}) == 5 for place, row in enumerate(found.tolist()))
