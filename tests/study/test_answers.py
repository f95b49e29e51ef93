import csv
import json
import math
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from toys import QUICK, QUICK_FLAGS, small_model

from aspect_fsl import InputError, evaluate_model, train
from aspect_fsl.data.answer_store import AnswerStore
from aspect_fsl.data.folders import read_folder
from aspect_fsl.data.study_pictures import locate
from aspect_fsl.data.votes import read_votes
from aspect_fsl.encoding.devices import placed_model
from aspect_fsl.evaluation.scoring import Distances
from aspect_fsl.losses.aspect import dual_triplet_loss
from aspect_fsl.shapes.dataset import read_shapes
from aspect_fsl.study.learning import QuickLearner
from aspect_fsl.study.overview import overview
from aspect_fsl.study.questions import make_questions
from aspect_fsl.study.turns import join, turn
from aspect_fsl.study.virtual import simulate
from aspect_fsl.training.objectives import AspectObjective
from aspect_fsl.training.recipes.answers import FromAnswers, vote_batches
from aspect_fsl.training.settings import Settings

ASPECTS = ["colour", "size", "side"]


@pytest.fixture(scope="module")
def catalog(toys):
    return read_folder(toys)


@pytest.fixture
def store(catalog, tmp_path):
    return AnswerStore.create(
        tmp_path / "a.sqlite", catalog, make_questions(catalog, 30, aspects=ASPECTS)
    )


def table(path, catalog, *rows):
    lines = [[*(catalog.file_names[id] for id in row[:3]), *row[3:]] for row in rows]
    header = ["query", "chosen", "rejected", "votes_chosen", "votes_rejected"][: len(rows[0])]
    path.write_text("\n".join(",".join(map(str, line)) for line in [header, *lines]))
    return path


def test_the_shapes_give_the_thesiss_7_afc_on_training_images(shapes):
    catalog = read_shapes(shapes)
    questions, triplets = make_questions(catalog, 30), {}
    for each in questions:
        assert (len(each.options), len(each.auxiliary)) == (6, 4)
        assert set(each.options) <= set(catalog.episodes["train"].images())
        triplets.setdefault(frozenset({each.query, *each.options} - {*each.auxiliary}), []).append(
            each
        )
    assert [len({tuple(each.auxiliary) for each in asked}) for asked in triplets.values()] == [
        3
    ] * 10


def test_a_table_gives_six_options_of_which_one_is_right(store, catalog):
    codes = catalog.codes(ASPECTS)
    for each in store.questions:
        (aspect,) = np.flatnonzero(np.ptp(codes[each.auxiliary], axis=0))
        assert len(each.options) == 6
        assert [id for id in each.options if codes[id, aspect] == codes[each.query, aspect]] == [
            each.expected
        ]


@pytest.mark.parametrize(("form", "options"), [(None, 3), ("match", 6)])
def test_a_model_proposes_questions_for_a_bare_folder(toys, trained, tmp_path, form, options):
    catalog = read_folder(toys / "images")
    questions = make_questions(catalog, 40, form, model=str(trained))
    assert [len(set(each.options)) for each in questions] == [options] * 40
    with pytest.raises(InputError, match="from a table"):
        simulate(AnswerStore.create(tmp_path / "a", catalog, questions), 1)


def test_participants_at_once_lose_and_double_nothing(store):
    def answer(name):
        own = AnswerStore(store.path)
        for number in range(30):
            own.record(name, number, 0, 1.5)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(answer, ["a", "b", "c"] * 2))
    answers = store.answers()
    assert sorted((each["participant"], each["question"]) for each in answers) == [
        (name, n) for name in "abc" for n in range(30)
    ]
    assert all(each["chosen"] == each["shown"][0] for each in answers)
    places = {each["shown"].index(store.questions[each["question"]].expected) for each in answers}
    assert places == set(range(6))


def test_undo_takes_back_one_answer_once(store):
    for number in range(3):
        store.record("a", number, None, 1.0)
    store.undo("a", 3)
    store.undo("a", 3)
    assert turn(AnswerStore(store.path), "a") == (2, 30, 2)
    store.record("a", 2, 1, 1.0)
    assert [each["chosen"] for each in store.answers()] == [None, None, store.shown("a", 2)[1]]


def test_the_virtual_participant_errs_at_its_rate_and_is_marked(catalog, tmp_path):
    store = AnswerStore.create(
        tmp_path / "a", catalog, make_questions(catalog, 200, aspects=ASPECTS)
    )
    for rate in (0, 0.3):
        assert simulate(store, 200, rate) == 200
        wrong = [
            each["chosen"] != store.questions[each["question"]].expected
            for each in store.answers()[-200:]
        ]
        assert np.mean(wrong) == pytest.approx(rate, abs=rate / 4)
    assert all(each["simulated"] for each in store.answers())


def test_exports_keep_names_as_text(store, toys, tmp_path, command, refusal):
    names = ["=1+1", "@a", 'zoë, "z"']
    for name in names:
        store.record(name, 0, 2, 0.25)
    for suffix in ("csv", "jsonl"):
        command("study", toys, "--answers", store.path, "--export", tmp_path / f"out.{suffix}")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [row["participant"] for row in rows] == ["'=1+1", "'@a", 'zoë, "z"']
    rows = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert [(row["participant"], row["seconds"], row["chosen"]) for row in rows] == [
        (name, 0.25, row["shown"][2]) for name, row in zip(names, rows, strict=True)
    ]
    assert "no study file" in refusal(
        "study", toys, "--answers", tmp_path / "out.csv", "--simulate", 1
    )


@pytest.mark.parametrize(
    ("form", "loss", "least"), [("match", "tuplet", 0.8), ("odd-one-out", "dual-triplet", 0.8)]
)
@pytest.mark.slow
def test_simulated_answers_train_a_model_without_a_table(
    toys, tmp_path, command, form, loss, least
):
    answers = ["--answers", tmp_path / "a.sqlite"]
    command(
        "study", toys, *answers, "--form", form, "--aspects", ",".join(ASPECTS), "--simulate", 400
    )
    command(
        "train",
        toys / "images",
        *answers,
        "--output_dir",
        tmp_path / "run",
        "--max_steps",
        120,
        *QUICK_FLAGS,
    )
    report = json.loads(command("evaluate", tmp_path / "run", *answers, "--json"))
    assert (report["questions"], report["simulated"]) == (pytest.approx(40, abs=15), 1)
    assert report["fsl_accuracy"] > max(least, report["controls"]["context_free"]["fsl_accuracy"])
    assert f"| loss | {loss} |" in (tmp_path / "run/README.md").read_text()


def test_votes_are_added_up_and_weigh_the_loss(catalog, tmp_path):
    votes = read_votes(
        table(tmp_path / "a.csv", catalog, (0, 1, 2, 3, 1), (0, 2, 1, 1, 0)), catalog
    )
    assert votes.counts.tolist() == [[3, 2]]
    batches = vote_batches(votes)
    distances = Distances(torch.tensor([[1.0, 2.0]] * 2), torch.zeros(2))
    first = 1 / (1 + math.exp(-1))
    found = AspectObjective("tuplet", 0).of_distances(distances, batches.tasks, batches.weights)
    assert float(found) == pytest.approx(-0.6 * math.log(first) - 0.4 * math.log(1 - first))


def test_dual_triplet_loss_is_two_hinges():
    found = dual_triplet_loss(
        torch.tensor([1.0, 1.0]), torch.tensor([1.2, 3.0]), torch.tensor([0.5, 1.4]), 0.5
    )
    assert found.tolist() == pytest.approx([0.3 + 1.0, 0 + 0.1])


def test_agreement_between_people_stands_beside_the_models(catalog, toys, tmp_path):
    # The query is also an option, so any model picks it.
    answers = table(
        tmp_path / "a.csv",
        catalog,
        (0, 0, 90, 3, 1),
        (1, 91, 1, 2, 0),
        (2, 2, 92, 1, 1),
        (3, 3, 93, 1, 0),
    )
    report = evaluate_model(small_model(), toys, answers=answers)
    assert (report["questions"], report["untied"], report["repeated"]) == (4, 3, 3)
    assert report["fsl_accuracy"] == pytest.approx(2 / 3)
    assert report["participant_agreement"] == pytest.approx((0.5 + 1 + 0) / 3)
    assert report["vote_accuracy"] == pytest.approx((0.75 + 0 + 0.5) / 3)


def test_faulty_answers_are_refused_with_their_line(catalog, toys, tmp_path):
    path = tmp_path / "a.csv"
    for row, message in [
        ((0, 1, 1), "line 2: chosen and"),
        ((0, 1, 2, -1, 0), "line 2: '-1'"),
        ((0, 1, 2), "needs 20"),
    ]:
        with pytest.raises(InputError, match=message):
            train(toys, answers=table(path, catalog, row), output_dir=tmp_path / "run", **QUICK)
    path.write_text("query,chosen,rejected\ngone.png,a,b")
    with pytest.raises(InputError, match=r"line 2: toys has no image 'gone\.png'"):
        read_votes(path, catalog)


def test_a_question_keeps_its_split_as_answers_arrive(catalog, tmp_path):
    store = AnswerStore.create(
        tmp_path / "a", catalog, make_questions(catalog, 200, aspects=ASPECTS)
    )
    settings, held = Settings(answers=store.path, loss="tuplet"), []
    for count, errors in [(100, 0.0), (200, 0.0), (200, 0.5)]:
        simulate(store, count, errors)
        every = set(read_votes(store.path, catalog).fingerprints(catalog))
        held.append((every, every - set(FromAnswers(catalog, settings, 0).seen_questions)))
    assert held[0][1] == held[1][1] & held[0][0] != set()
    assert held[1] == held[2]


def test_a_run_that_version_1_began_goes_on_with_its_splits_and_head(catalog, toys, tmp_path):
    questions = make_questions(catalog, 60, aspects=ASPECTS)
    simulate(store := AnswerStore.create(tmp_path / "a", catalog, questions), 60, 0.0)
    options = QUICK | {"answers": store.path, "max_steps": 4, "eval_steps": 2}
    with pytest.MonkeyPatch.context() as patch:
        start = FromAnswers.__init__
        patch.setattr(FromAnswers, "__init__", lambda *given: start(*given[:4], resumed={}))
        whole = train(toys, output_dir=tmp_path / "whole", **options)
    assert whole.config.embedding_dim == 128
    assert whole.config.provenance["questions"] == {"train": 48, "validation": 6, "test": 6}
    shutil.copytree(tmp_path / "whole/checkpoint-2", tmp_path / "cut/checkpoint-2")
    resumed = train(toys, output_dir=tmp_path / "cut", resume=True, **options)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())


def test_two_people_with_one_name_stay_two_and_keep_its_spelling(store):
    assert join(store, "Anna  Weiß", None) == ("Anna Weiß", False)
    assert join(store, "anna weiss", None) == ("Anna Weiß", True)
    assert join(store, "anna weiss", True) == ("Anna Weiß", False)
    assert join(store, "Anna Weiss", False) == ("Anna Weiss (2)", False)


def test_the_overview_counts_time_and_agreement(store):
    for name, number, option, seconds in [
        ("a", 0, 0, 1),
        ("b", 0, 0, 2),
        ("c", 0, 1, 3),
        ("a", 1, 0, 5),
    ]:
        position = store.shown(name, number).index(store.questions[number].options[option])
        store.record(name, number, position, seconds)
    found = overview(store)
    assert [
        (each["answers"], each["median_seconds"], each["agreement"])
        for each in found["participants"]
    ] == [
        (2, 3, 0.5),
        (1, 2, 0.5),
        (1, 3, 0),
    ]
    assert found["all"]["agreement"] == pytest.approx(1 / 3)


def test_answers_about_a_removed_picture_are_left_out(store, catalog):
    simulate(store, 30)
    gone = store.questions[0].query
    with pytest.warns(UserWarning, match="left out"):
        votes = read_votes(store.path, catalog.subset(np.delete(np.arange(len(catalog)), gone)))
    assert len(votes) == sum(gone not in each.images for each in store.questions)


@pytest.mark.slow
def test_an_adaptive_study_chooses_most_questions_and_tests_on_the_rest(
    toys, catalog, trained, tmp_path, command, monkeypatch
):
    monkeypatch.setattr("aspect_fsl.study.learning.REFIT_AFTER", 30)
    words = ["study", toys, "--answers", tmp_path / "a", "--model", trained]
    command(
        *words, "--adaptive", "--aspects", ",".join(ASPECTS), "--questions", 100, "--simulate", 50
    )
    command(*words, "--simulate", 100, "--export", tmp_path / "a.jsonl")
    rows = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    assert len({row["question"] for row in rows}) == 100
    assert [row["asked_by"] == "model" for row in rows] == [
        number >= 40 and number % 5 > 0 for number in range(100)
    ]
    recipe = FromAnswers(catalog, Settings(answers=tmp_path / "a", loss="tuplet"), 0)
    votes = read_votes(tmp_path / "a", catalog)
    assert recipe.record["questions"]["train"] == votes.chosen.sum() == 80
    store = AnswerStore(tmp_path / "a")
    curve = QuickLearner(
        store, catalog, locate(store, catalog), lambda: placed_model(trained)
    ).curve()
    assert curve["points"][-1]["agreement"] > 3 * curve["chance"]
    assert turn(store, "a") == turn(store, "a") == (0, 100, 0)
