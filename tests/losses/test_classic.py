import math
from itertools import combinations, permutations, product
from statistics import mean

import pytest
import torch
from pytorch_metric_learning import distances, losses, miners, reducers
from torch.nn import functional as F

from aspect_fsl.losses import classic
from aspect_fsl.losses.mining import MINERS, mine, squared_distances
from aspect_fsl.training.recipes.labels import ClassObjective, FromLabels
from aspect_fsl.training.settings import Settings

LABELS = torch.tensor([0, 0, 0, 1, 1, 2, 2, 2, 3, 3])
POINTS = F.normalize(torch.randn(10, 4, generator=torch.Generator().manual_seed(0)))
ROWS = range(10)
PAIRS = [(a, p) for a, p in permutations(ROWS, 2) if LABELS[a] == LABELS[p]]
TRIPLETS = [(a, p, n) for (a, p), n in product(PAIRS, ROWS) if LABELS[n] != LABELS[a]]
SQUARED = distances.LpDistance(normalize_embeddings=False, power=2)
PLAIN = distances.LpDistance(normalize_embeddings=False)


def d(i, j):
    return math.dist(POINTS[i].tolist(), POINTS[j].tolist())


def dot(i, j):
    return float(POINTS[i] @ POINTS[j])


def positives(a):
    return [p for first, p in PAIRS if first == a]


def negatives(a):
    return [n for n in ROWS if LABELS[n] != LABELS[a]]


def naive_mining(miner, margin):
    def farthest(a, p):
        return p == max(positives(a), key=lambda each: d(a, each))

    def closest(a, n):
        return n == min(negatives(a), key=lambda each: d(a, each))

    keep = {
        "all": lambda a, p, n: True,
        "hard-positive": lambda a, p, n: farthest(a, p),
        "hard-negative": lambda a, p, n: closest(a, n),
        "hard": lambda a, p, n: farthest(a, p) and closest(a, n),
        "semi-hard": lambda a, p, n: d(a, p) ** 2 < d(a, n) ** 2 < d(a, p) ** 2 + margin,
    }
    return [each for each in TRIPLETS if keep[miner](*each)]


def as_set(triplets):
    return set(zip(*(each.tolist() for each in triplets), strict=True))


def close(found, *expected):
    assert [float(found)] * len(expected) == pytest.approx(list(map(float, expected)), rel=1e-4)


@pytest.mark.parametrize("miner", MINERS)
def test_triplet_loss_over_each_miners_triplets(miner):
    kept = naive_mining(miner, 0.5)
    assert as_set(mine(squared_distances(POINTS), LABELS, miner, 0.5)) == set(kept)
    oracle = losses.TripletMarginLoss(0.5, distance=SQUARED, reducer=reducers.MeanReducer())
    close(
        classic.mined_triplet_loss(POINTS, LABELS, 0.5, miner),
        mean(max(0, 0.5 + d(a, p) ** 2 - d(a, n) ** 2) for a, p, n in kept),
        oracle(POINTS, LABELS, tuple(torch.tensor(kept).T)),
    )


def test_miners_agree_with_pytorch_metric_learning():
    oracles = {
        "hard": miners.BatchHardMiner(distance=SQUARED),
        "semi-hard": miners.TripletMarginMiner(0.5, "semihard", distance=SQUARED),
    }
    for name, oracle in oracles.items():
        assert as_set(mine(squared_distances(POINTS), LABELS, name, 0.5)) == as_set(
            oracle(POINTS, LABELS)
        )


def test_contrastive_loss():
    genuine = mean(2 / 3 * d(a, p) ** 2 for a, p in PAIRS)
    impostor = mean(2 * 3 * math.exp(-2.77 / 3 * d(a, n)) for a in ROWS for n in negatives(a))
    close(classic.contrastive_loss(POINTS, LABELS, bound=3), (genuine + impostor) / 2)


def test_quadruplet_loss():
    strong = mean(max(0, d(a, p) ** 2 - d(a, n) ** 2 + 1) for a, p, n in TRIPLETS)
    weak = mean(
        max(0, d(a, p) ** 2 - d(m, n) ** 2 + 0.5)
        for a, p in PAIRS
        for m, n in combinations(negatives(a), 2)
        if LABELS[m] != LABELS[n]
    )
    close(classic.quadruplet_loss(torch.cdist(POINTS, POINTS), LABELS, 1.0), strong + weak)


def test_lifted_structure_loss():
    def bound(i, j):
        return math.log(sum(math.exp(1 - d(each, n)) for each in (i, j) for n in negatives(i))) + d(
            i, j
        )

    close(
        classic.lifted_structure_loss(POINTS, LABELS, 1.0),
        mean(max(0, bound(*pair)) ** 2 for pair in PAIRS) / 2,
        losses.LiftedStructureLoss(neg_margin=1, pos_margin=0, distance=PLAIN)(POINTS, LABELS),
    )


def test_angular_loss():
    def term(a, p, n, tan2=math.tan(math.radians(40)) ** 2):  # noqa: B008
        return 4 * tan2 * (dot(a, n) + dot(p, n)) - 2 * (1 + tan2) * dot(a, p)

    close(
        classic.angular_loss(POINTS, LABELS),
        mean(math.log(1 + sum(math.exp(term(a, p, n)) for n in negatives(a))) for a, p in PAIRS),
        losses.AngularLoss(alpha=40)(POINTS, LABELS),
    )


def test_cosine_softmax_loss():
    oracle = losses.NormalizedSoftmaxLoss(4, 4, temperature=1 / 7)
    centres = oracle.W.detach().T
    scores = [
        [math.exp(7 * F.cosine_similarity(point, each, 0)) for each in centres] for point in POINTS
    ]
    close(
        classic.cosine_softmax_loss(3 * POINTS, LABELS, centres, torch.tensor(7.0)),
        mean(-math.log(row[label] / sum(row)) for row, label in zip(scores, LABELS, strict=True)),
        oracle(POINTS, LABELS).detach(),
    )


def test_batch_hard_loss():
    oracle = losses.TripletMarginLoss(
        0, smooth_loss=True, distance=PLAIN, reducer=reducers.MeanReducer()
    )
    close(
        classic.batch_hard_loss(POINTS, LABELS),
        mean(math.log1p(math.exp(d(a, p) - d(a, n))) for a, p, n in naive_mining("hard", 0)),
        oracle(POINTS, LABELS, miners.BatchHardMiner(distance=PLAIN)(POINTS, LABELS)),
    )


def test_matching_loss():
    def attention(a, others):
        return sum(math.exp(5 * dot(a, each)) for each in others)

    own = [attention(a, positives(a)) / attention(a, positives(a) + negatives(a)) for a in ROWS]
    close(classic.matching_loss(2 * POINTS, LABELS, 5.0), mean(-math.log(each) for each in own))


@pytest.mark.parametrize(
    "options",
    [{"loss": loss} for loss in FromLabels.losses if loss != "prototype"]
    + [{"loss": "triplet", "mining": miner} for miner in MINERS[1:]],
    ids=str,
)
@pytest.mark.parametrize("labels", [LABELS, torch.arange(10), torch.zeros(10, dtype=torch.long)])
@pytest.mark.parametrize("points", [torch.ones(10, 4), POINTS])
def test_gradients_are_finite_for_identical_points_and_when_nothing_is_mined(
    options, labels, points
):
    points = points.clone().requires_grad_()
    objective = ClassObjective(Settings(label="l", **options), 10, 4)
    loss = objective.of_points(points, labels)
    loss.backward()
    assert 0 <= loss < 100
    assert all(each.grad.isfinite().all() for each in (points, *objective.parameters()))
