"""Whose record an answer goes to, what the server says of it, and what the overview makes of it."""

import shutil
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from studies import ASPECTS, app_of, choices

from aspect_fsl.data.answer_store import AnswerStore
from aspect_fsl.data.folders import read_folder
from aspect_fsl.study.instruction import apply_flag, save
from aspect_fsl.study.overview import overview
from aspect_fsl.study.questions import make_questions
from aspect_fsl.study.virtual import simulate

STORED = Path(__file__).parents[1] / "stored"


def poster(store, catalog):
    client = TestClient(app_of(store, catalog), "http://127.0.0.1")

    def post(route, participant, **fields):
        body = {"study": store.settings["id"], "participant": participant, **fields}
        return client.post(f"/study/{route}", json=body).json()

    return post


def offered(reply):
    return [(each["participant"], each["answered"]) for each in reply["records"]]


def test_a_yes_picks_no_record_where_several_began_under_the_name(store, catalog):
    post = poster(store, catalog)
    for name in ("Anna", "anna", "Annabel", "Anna"):
        post("join", name, returning=False)
    post("answer", "anna (2)", question=0, position=1, seconds=1)
    for returning in (None, True):
        reply = post("join", "Anna", returning=returning)
        assert offered(reply) == [("Anna", 0), ("anna (2)", 1), ("Anna (3)", 0)]
    assert offered(post("join", "Anna", exact=True)) == [("Anna", 0)]
    assert post("join", "Anna", returning=True, exact=True)["participant"] == "Anna"


def test_old_records_that_differ_in_spelling_alone_each_resume(tmp_path):
    names = ["first", "First", "FIRST", "two  spaces", "two spaces", "Zoe\u0308", "Zo\u00eb"]
    store = AnswerStore(Path(shutil.copy(STORED / "v1/answers.sqlite", tmp_path)))
    with store.transaction() as connection:
        connection.executemany(
            "INSERT INTO answers VALUES (NULL, ?, 0, '[1, 2, 4, 0]', 2, 1, 0, '2026-01-01', 0)",
            [[name] for name in names[1:]],
        )
    post = poster(store, read_folder(STORED / "v1/gallery"))
    for name in names:
        for exact in (False, True):
            assert post("join", name, returning=True, exact=exact)["participant"] == name
        assert post("answer", name, question=2, position=0, seconds=1)["saved"]
    assert [store.answered(name) for name in names] == [[0, 1, 2]] + [[0, 2]] * 6


def test_nobody_goes_on_in_a_virtual_participants_record(store, catalog):
    simulate(store, 2)
    post, (name,) = poster(store, catalog), choices(store)
    assert "virtual participant" in post("join", name, returning=True)["detail"]
    assert post("join", name.upper(), returning=True)["answered"] == 0


def test_a_request_that_comes_late_changes_nothing_and_says_what_stands(store, catalog):
    post = poster(store, catalog)
    first = {"question": 0, "position": 1, "seconds": 1, "revision": 0}
    undo = {"answered": 1, "revision": 1}
    for route, fields, saved, standing in [
        ("answer", first, True, [(0, 1)]),
        ("answer", first, True, [(0, 1)]),
        ("answer", first | {"position": None}, False, [(0, 1)]),
        ("answer", first | {"position": 2, "revision": None}, False, [(0, 1)]),
        ("undo", undo, True, None),
        ("undo", undo, True, None),
        ("answer", first, False, None),
        ("answer", first | {"position": None, "revision": 2}, True, [(0, None)]),
        ("undo", undo, False, [(0, None)]),
    ]:
        assert (post(route, "a", **fields)["saved"], choices(store).get("a")) == (saved, standing)


def test_the_flag_sets_the_instruction_only_when_it_has_changed(store):
    for edit, flag, stands, notice in [
        (None, None, None, None),
        ("edited", "a", "a", "saved in the overview: edited"),
        (None, "b", "b", None),
        ("edited", "b", "edited", "keeps its instruction"),
        (None, None, "edited", None),
        ("", "b", "", "keeps its instruction"),
        (None, "c", "c", None),
    ]:
        if edit is not None:
            save(store, edit)
        said = apply_flag(store, flag)
        assert store.settings.get("instruction") == stands
        assert notice in said if notice else said is None


def test_an_older_study_keeps_an_instruction_that_may_be_the_overviews(tmp_path):
    store = AnswerStore(Path(shutil.copy(STORED / "v2/answers.sqlite", tmp_path)))
    for flag, stands in [(None, "Look closely"), ("a", "Look closely"), ("b", "b")]:
        apply_flag(store, flag)
        assert store.settings["instruction"] == stands


def test_the_overview_leaves_out_simulated_answers_and_breaks(store):
    for seed in (0, 1):
        simulate(store, 6, seed=seed)
    for number, seconds in enumerate([30, 30, 8 * 3600]):
        store.record("a", number, 0, seconds)
    found = overview(store, left_out={3, 4, 5})
    assert [(each["name"], each["total"]) for each in found["participants"]] == [("a", 3)]
    assert [found["all"][key] for key in ("answers", "minutes", "agreement")] == [3, 2, None]
    assert [found[key] for key in ("finished", "questions", "simulated")] == [1, 3, 12]
    assert store.answers()[-1]["seconds"] == 8 * 3600


@pytest.mark.parametrize(("length", "asked"), [(300, 7), (5, 5)])
def test_an_adaptive_study_announces_as_many_questions_as_it_asks(catalog, tmp_path, length, asked):
    questions = make_questions(catalog, 7, aspects=ASPECTS)
    store = AnswerStore.create(tmp_path / "a", catalog, questions, length=length, pool_start=2)
    about = TestClient(app_of(store, catalog), "http://127.0.0.1").get("/study").json()
    assert about["length"] == simulate(store, 1000) == asked


def test_the_export_needs_the_overviews_key(store, catalog):
    client = TestClient(app_of(store, catalog), "http://127.0.0.1")
    assert client.get("/overview/export").status_code == 403
    key = {"X-Study-Key": store.settings["key"]}
    assert client.get("/overview/export?suffix=exe", headers=key).status_code == 422
