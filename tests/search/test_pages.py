"""Scores, pages, and hits that do not repeat."""

import pytest
from toys import toy

from aspect_fsl import Index, InputError

QUERY, RED = "images/blue-large-left-0-0.png", "images/red-large-left-0-0.png"
WAYS = [
    {"query": QUERY},
    {"query": QUERY, "aspect": "side"},
    {"query": QUERY, "aspect": {"side": 1, "colour": 2}},
    {"query": QUERY, "values": ["red", "green", "blue"]},
    {"query": QUERY, "examples": [QUERY, RED]},
    {"query": QUERY, "dislike": [RED]},
    {"query": QUERY, "box": (0, 0, 0.5, 1)},
    {"query": QUERY, "differ": "side"},
    {"text": "red"},
]


def names(hits):
    return [hit["file_name"] for hit in hits]


def test_every_way_scores_from_0_to_1_and_min_score_cuts_there(place):
    index = Index(place)
    for asked in WAYS:
        hits = index.search(**asked, top_k=180)
        scores = [hit["score"] for hit in hits]
        assert 1 >= scores[0] > scores[-1] >= 0
        assert scores == pytest.approx(sorted(scores, reverse=True), abs=1e-6)
        kept = index.search(**asked, top_k=180, min_score=(least := scores[20]))
        assert kept == [hit for hit in hits if hit["score"] >= least]


def test_a_score_tells_what_fits_and_a_filter_does_not_change_it(built, worded):
    index = Index(built / "index")
    hits = index.search(QUERY, aspect="colour", top_k=180)
    assert {hit["row"]["colour"] for hit in hits if hit["score"] >= 0.5} == {"blue"}
    assert index.search(QUERY, aspect="colour", where={"colour": "red"}, min_score=0.5) == []


@pytest.mark.parametrize("is_large", [False, True])
def test_pages_are_full_and_cut_one_list(place, request, is_large):
    if is_large:
        request.getfixturevalue("large")
    index = Index(place)
    for asked in (*WAYS[:2], WAYS[5], {"query": QUERY, "one_per": "price", "exclude_query": True}):
        pages = [names(index.search(**asked, top_k=37, offset=37 * each)) for each in range(6)]
        every = names(index.search(**asked, top_k=999))
        assert list(map(len, pages)) == [37] * 4 + [len(every) - 4 * 37, 0]
        assert sorted(name for page in pages for name in page) == sorted(every)
        assert len(set(every)) == len(every) >= 179


@pytest.mark.parametrize("is_large", [False, True])
def test_one_per_gives_the_best_of_each_value(place, request, is_large):
    every = Index(place).search(QUERY, top_k=180)
    best = {hit["row"]["session"]: hit["file_name"] for hit in every[::-1]}
    if is_large:
        request.getfixturevalue("large")
    assert set(names(Index(place).search(QUERY, one_per="Session"))) == set(best.values())
    others = Index(place).search(QUERY, one_per="session", exclude_query=True)
    assert sorted(hit["row"]["session"] for hit in others) == ["s1", "s2", "s3", "s4"]


def test_an_empty_cell_repeats_nothing(place, rows):
    hits = Index(place).search(QUERY, one_per="code", top_k=180)
    assert len(hits) == (rows.Code == "").sum() + 3


def test_exclude_query_knows_the_query_by_its_name_or_its_file(place, toys):
    index = Index(place)
    after = names(index.search(QUERY, top_k=11))[1:]
    for query in (QUERY, toy(toys, "blue", "large")):
        assert names(index.search(query, exclude_query=True)) == after


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"offset": -1}, "offset must be"),
        ({"offset": 1.5}, "offset must be"),
        ({"min_score": 50}, "from 0 to 1"),
        ({"min_score": float("nan")}, "from 0 to 1"),
        ({"one_per": "sesion"}, "session"),
        ({"one_per": ["size", "side"]}, "one column"),
    ],
)
def test_a_wrong_page_is_named(built, worded, asked, message):
    with pytest.raises(InputError, match=message):
        Index(built / "index").search(QUERY, **asked)
