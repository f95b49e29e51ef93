import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from aspect_fsl.data.forms import in_mixed_forms, with_auxiliary
from aspect_fsl.data.sampling import sample_tasks
from aspect_fsl.data.tasks import NONE

sizes = st.lists(st.integers(2, 5), min_size=2, max_size=4)
seeds = st.integers(0, 10_000)


def grid(sizes):
    return np.indices(sizes).reshape(len(sizes), -1).T


def names(codes):
    return [str(column) for column in range(codes.shape[1])]


def sample(codes, seed, count=120, num_examples=4):
    return sample_tasks(codes, names(codes), count, np.random.default_rng(seed), num_examples)


def in_aspect(codes, tasks, ids):
    return codes[ids.reshape(len(tasks), -1), tasks.aspect.astype(int)[:, None]]


@given(sizes, seeds)
def test_a_full_grid_gives_strict_tasks_for_every_aspect(sizes, seed):
    codes = grid(sizes)
    tasks = sample(codes, seed)
    assert set(tasks.aspect) == set(names(codes))
    assert not tasks.relaxed.any()
    assert tasks.per_episode == (3 if len(sizes) > 2 else 1)
    query = codes[tasks.query]
    answer, negative = codes[tasks.candidate(tasks.answer)], codes[tasks.candidate(tasks.negative)]
    for candidate in (answer, negative):
        assert ((candidate != query).sum(axis=1) == min(2, len(sizes) - 1)).all()
    varies = np.ptp(codes[tasks.examples], axis=1) > 0
    assert (varies == (tasks.aspect[:, None] == names(codes))).all()
    other = np.ptp(codes[tasks.other_examples], axis=1) > 0
    assert (negative == query)[other].all()
    assert (answer != query)[other].all()


@given(sizes, seeds, st.floats(0.1, 1), st.floats(0, 0.3))
def test_any_table_gives_one_right_answer_or_no_tasks(sizes, seed, kept, empty):
    rng = np.random.default_rng(seed)
    codes = np.repeat(grid(sizes), 2, axis=0)
    codes = codes[rng.random(len(codes)) < kept]
    codes[rng.random(codes.shape) < empty] = NONE
    tasks = sample(codes, seed, num_examples=8)
    if tasks is None:
        return
    assert (np.diff(in_aspect(codes, tasks, tasks.examples[:, :2])) != 0).all()
    assert (in_aspect(codes, tasks, tasks.examples) != NONE).all()
    tasks = in_mixed_forms(with_auxiliary(tasks, codes, names(codes)), rng)
    real = tasks.candidates != NONE
    values = in_aspect(codes, tasks, tasks.candidates)
    assert (values[real] != NONE).all()
    right = real & (values == in_aspect(codes, tasks, tasks.query))
    assert (right == (np.arange(right.shape[1]) == tasks.answer[:, None])).all()
    assert ((tasks.examples != NONE).sum(axis=1) >= 2).all()


def test_a_sparse_table_is_relaxed_no_further_than_needed():
    rng = np.random.default_rng(0)
    codes = grid([20, 2, 5, 5])
    codes = codes[rng.random(len(codes)) < 0.2]
    tasks = sample(codes, 0, count=600)
    assert 0.2 < tasks.relaxed.mean() < 1
    varied = (np.ptp(codes[tasks.examples], axis=1) > 0).sum(axis=1)
    assert (varied[~tasks.relaxed] == 1).all()
    for anchor, aspect in zip(tasks.examples[varied > 1, 0], tasks.aspect[varied > 1], strict=True):
        differs = codes != codes[anchor]
        assert not (differs[:, int(aspect)] & (differs.sum(axis=1) == 1)).any()


def test_a_wide_table_gives_right_answers_among_close_rows(monkeypatch):
    monkeypatch.setattr("aspect_fsl.data.sampling.MAX_COMBINATIONS", 4)
    rng = np.random.default_rng(0)
    codes = rng.choice([0, 1, NONE], (600, 40), p=[0.49, 0.49, 0.02])
    tasks = sample(codes, 0)
    query, answer, negative, first, second = (
        in_aspect(codes, tasks, ids)
        for ids in (
            tasks.query,
            *map(tasks.candidate, (tasks.answer, tasks.negative)),
            *tasks.examples.T[:2],
        )
    )
    assert ((query == answer) & (query + negative == 1) & (first + second == 1)).all()
    assert tasks.relaxed.all()
    # Two random rows differ in 21.
    assert (codes[tasks.examples[:, 0]] != codes[tasks.examples[:, 1]]).sum(axis=1).mean() < 15


def test_nested_columns_give_tasks_without_episodes():
    letter, writer = grid([6, 4]).T
    tasks = sample(np.stack([letter // 3, letter, writer], axis=1), 0)
    assert set(tasks.aspect) == {"0", "1", "2"}
    assert tasks.per_episode == 1


def test_the_seed_decides_the_tasks_and_the_answer_moves():
    first, again, other = (sample(grid([3, 3, 3]), seed, 600) for seed in (1, 1, 2))
    assert (first.candidates == again.candidates).all()
    assert (first.candidates != other.candidates).any()
    assert 0.4 < first.answer.mean() < 0.6
