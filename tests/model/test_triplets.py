"""Likeness from choices, on made-up embeddings in which the cause that counts is a faint one of many."""

import numpy as np
import pandas as pd
import pytest
import torch
from studies import new_store

from aspect_fsl import AspectCTMModel
from aspect_fsl.aspects.triplets import triplet_names
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.graphs import flattened, restored
from aspect_fsl.model.triplets import from_triplets

COUNT = 240
KINDS = torch.arange(COUNT) % 3
FIRST, SECOND = torch.arange(COUNT).chunk(2)


@pytest.fixture(scope="module")
def world(_joined):
    """The model, the embeddings, the fits of the first half of them, and each picture's causes."""
    model, generator = AspectCTMModel.from_pretrained(_joined), torch.Generator().manual_seed(0)
    with torch.no_grad():
        width = model.embed(torch.zeros(1, 3, 32, 32)).shape[1]
        causes = torch.randn(COUNT, 12, generator=generator)
        causes[:, :3] = 1.5 * torch.eye(3)[KINDS]
        embeddings = causes @ torch.randn(12, width, generator=generator)
        embeddings = (embeddings + torch.randn(COUNT, width, generator=generator)) / width**0.5
        yield model, embeddings, model.fit_basis(embeddings[FIRST]), causes


def margins(points, triplets):
    query, chosen, rejected = points[triplets].unbind(dim=1)
    return (query - rejected).square().sum(dim=1) - (query - chosen).square().sum(dim=1)


def chosen_by(truth, pool, count, wrong=0.0):
    """Choices among some pictures, by the distance between their true points."""
    generator = torch.Generator().manual_seed(count)
    drawn = pool[torch.rand(4 * count, len(pool), generator=generator).topk(3).indices]
    drawn = drawn[margins(truth, drawn) != 0][:count]
    is_turned = (margins(truth, drawn) < 0) ^ (torch.arange(count) < wrong * count)
    return drawn.where(~is_turned[:, None], drawn[:, [0, 2, 1]])


def fitted(world, triplets):
    model, embeddings, fits, _ = world
    return from_triplets(fits, model.parts(embeddings), triplets)


def points_of(world, aspect):
    return aspect.points(world[0].parts(world[1])[None])[0]


def on_others(world, aspect, truth):
    return (margins(points_of(world, aspect), chosen_by(truth, SECOND, 1000)) > 0).float().mean()


def test_noisy_choices_teach_a_likeness_that_holds_for_other_pictures(world):
    model, _, fits, causes = world
    aspect, quality = fitted(world, chosen_by(causes[:, :3], FIRST, 300, wrong=0.1))
    assert on_others(world, aspect, causes[:, :3]) > 0.9
    assert on_others(world, model.plain(fits), causes[:, :3]) < 0.75
    assert quality["plain"]["agreement"] + 0.1 < quality["agreement"] < 0.93
    assert (quality["triplets"], quality["chance"]) == (300, 0.5)


def test_more_choices_teach_a_continuous_likeness_better(world):
    truth = world[3][:, 3:6]
    few, many = (fitted(world, chosen_by(truth, FIRST, each, 0.1))[0] for each in (100, 5000))
    assert on_others(world, many, truth) > max(0.8, on_others(world, few, truth) + 0.05)


def test_repeats_of_random_choices_do_not_pass_for_agreement(world):
    random = chosen_by(torch.arange(COUNT)[:, None], FIRST, 300, wrong=0.5)
    quality = fitted(world, torch.cat([random, random[:, [1, 0, 2]]]).repeat(5, 1))[1]
    assert quality["agreement"] == pytest.approx(0.5, abs=0.1)
    assert quality["triplets"] == 3000


def test_one_wrong_choice_that_is_repeated_does_not_outweigh_the_rest(world):
    triplets = chosen_by(truth := world[3][:, :3], FIRST, 300)
    aspect, _ = fitted(world, torch.cat([triplets, triplets[:1, [0, 2, 1]].repeat(5000, 1)]))
    assert on_others(world, aspect, truth) > 0.9


@pytest.mark.parametrize("triplets", [[[0, 3, 1]], [[0, 3, 1], [0, 1, 3]], [[0, 0, 1]]])
def test_next_to_no_choices_give_about_plain_similarity_and_no_agreement(world, triplets):
    model, _, fits, _ = world
    aspect, quality = fitted(world, torch.tensor(triplets))
    assert on_others(world, aspect, points_of(world, model.plain(fits))) > 0.8
    assert (quality["agreement"], quality["plain"]["agreement"]) == (None, None)


@pytest.mark.parametrize("are_copies", [False, True])
def test_three_pictures_are_enough(world, are_copies):
    model, embeddings = world[0], world[1][[0, 0, 0] if are_copies else [0, 3, 1]]
    fits, pictures = model.fit_basis(embeddings), model.parts(embeddings)
    points = from_triplets(fits, pictures, torch.tensor([[0, 1, 2]]))[0].points(pictures[None])
    assert points.isfinite().all()


def test_it_is_one_short_term_that_is_stored_whole_whatever_the_order_of_the_choices(world):
    triplets = chosen_by(world[3][:, :3], FIRST, 100)
    aspect, again = (fitted(world, each)[0] for each in (triplets, triplets.flip(0)))
    points = points_of(world, aspect)
    assert (len(aspect.terms), points.shape[1] <= 128) == (1, True)
    assert 0.9 < torch.pdist(points).square().mean() < 2
    assert torch.equal(points_of(world, restored(*flattened(again))), points)


ROWS = [("q.png", "a.png", "b.png"), ("a.png", "q.png", "c  d.png")]
TABLE = pd.DataFrame(ROWS, columns=["query", "chosen", "rejected"])


@pytest.mark.parametrize(
    "given",
    [ROWS, np.array(ROWS), pd.DataFrame(ROWS), TABLE.iloc[:, ::-1], TABLE.to_dict("records")],
)
def test_names_come_from_rows_and_from_tables(given):
    assert triplet_names(given) == ROWS


def test_each_vote_is_a_triplet(tmp_path):
    table = TABLE.assign(votes_chosen=[2, "1E+00"], votes_rejected=["1,0", 0])
    table.to_csv(tmp_path / "votes.csv", index=False)
    expected = [ROWS[0], ROWS[0], ("q.png", "b.png", "a.png"), ROWS[1]]
    assert triplet_names(table) == triplet_names(tmp_path / "votes.csv") == expected


@pytest.mark.parametrize("form", ["match", "odd-one-out"])
def test_a_study_and_its_exports_give_the_same_choices(catalog, tmp_path, form):
    store = new_store(tmp_path / "study.sqlite", catalog, form=form)
    store.record("ada", 0, 1, 1.0)
    store.record("ada", 1, None, 1.0)
    others = [catalog.file_names[each] for each in store.shown("ada", 0)]
    picked, query = others.pop(1), store.questions[0].query
    if query is None:
        expected = [(*others, picked), (*others[::-1], picked)]
    else:
        expected = [(catalog.file_names[query], picked, each) for each in others]
    for name in ("export.csv", "export.jsonl"):
        store.export(tmp_path / name)
        assert triplet_names(tmp_path / name) == expected
    assert triplet_names(store.path) == expected
    assert triplet_names(pd.read_csv(tmp_path / "export.csv")) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "no triplets"),
        (7, "of the type int"),
        (ROWS[0], "Triplet 1 is 'q.png'; give three"),
        ([ROWS[0], ("a", "b")], "Triplet 2 is .*give three"),
        ([ROWS[0], {"a", "b", "c"}], "Triplet 2 is .*give three"),
        ([ROWS[0], ("a", "b", "b")], "Triplet 2 has b as both chosen and rejected"),
        ([("a", None, "b")], "Triplet 1 has None as its chosen"),
        (TABLE[["query", "chosen"]], "no column rejected"),
        (TABLE.assign(votes_chosen=1), "both votes_chosen and votes_rejected"),
        (TABLE.assign(votes_chosen=[1, 1.5], votes_rejected=0), "Triplet 2: 1.5 is no number"),
        (TABLE.assign(votes_chosen=10**9, votes_rejected=0), "more than 100,000"),
        (ROWS * 50_001, "more than 100,000"),
        ("missing.csv", "missing.csv does not exist"),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(InputError, match=message):
        triplet_names(given)


@pytest.mark.parametrize(
    ("text", "message"),
    [("query,chosen,rejected\na,b,c\na,,c\n", "line 3 has ''"), ("a,b,c\nd,e,f\n", "no header")],
)
def test_a_mistake_in_a_file_is_named(tmp_path, text, message):
    (tmp_path / "clicks.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        triplet_names(tmp_path / "clicks.csv")
