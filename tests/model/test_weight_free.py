from itertools import combinations

import torch

from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.weight_free import CLOSE, AlongExamples, RawDistance


def term(examples, present, sizes, shares):
    """From the differences between candidates and a query to their distances."""
    along = AlongExamples.of(examples, present, RawDistance(sizes, shares))
    return lambda gaps: along.distances(Parts(None, 0 * gaps[:, :1]), Parts(None, gaps))


def test_it_is_the_formula_and_ignores_padding_and_order():
    torch.manual_seed(0)
    examples, differences = torch.randn(3, 7), torch.randn(5, 7)
    expected = torch.zeros(5)
    pairs = torch.stack([a - b for a, b in combinations(examples, 2)])
    sizes = pairs.square().sum(dim=1)
    trust = (sizes.median() / sizes).clamp(max=1) ** 2
    shares = trust / trust.sum()
    for block in (slice(0, 3), slice(3, 7)):
        weighted = list(zip(shares, pairs[:, block], strict=True))
        for row, difference in enumerate(differences[:, block]):
            along = sum(share * (difference @ gap) ** 2 / (gap @ gap) for share, gap in weighted)
            spread = sum(share * (gap @ gap) for share, gap in weighted)
            expected[row] += along / (difference @ difference + CLOSE * spread) / 2
    padded = torch.cat([examples.flip(0), torch.randn(1, 7)])
    distance = term(padded[None], torch.tensor([[True, True, True, False]]), [3, 4], [1, 1])
    torch.testing.assert_close(distance(differences[None])[0], expected)


def test_without_a_direction_it_is_the_squared_distance():
    differences = torch.tensor([[[3.0, 4.0], [0.0, 0.0]]])
    for count in (0, 3):
        distance = term(torch.ones(1, count, 2), torch.ones(1, count, dtype=bool), [1, 1], [1, 0.5])
        assert distance(differences).tolist() == [[(9 + 16 * 0.5) / 2, 0]]
