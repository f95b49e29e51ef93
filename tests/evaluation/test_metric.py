import evaluate
import numpy as np
import pytest
import torch

from aspect_fsl import METRIC_PATH


@pytest.fixture(scope="module")
def metric():
    return evaluate.load(METRIC_PATH)


@pytest.fixture
def compute(metric):
    def call(rows):
        return metric.compute(
            predictions=[{"distances": row[0], "pair_distance": row[1]} for row in rows],
            references=[
                {"answer": row[2], "negative": 0, "aspect": row[3], "episode": row[4]}
                for row in rows
            ],
        )

    return call


def test_the_metric_counts_tasks_aspects_and_episodes(compute):
    result = compute(
        [
            ([0.9, 0.1, 0.5], 0.8, 1, "color", 7),
            ([0.9, 0.3, 0.2], 0.8, 1, "shape", 7),  # an auxiliary image is closer
            ([0.9, 0.3, 0.5], 0.2, 1, "size", 7),  # the answer and the negative are closer
            ([0.9, 0.1], 0.8, 1, "color", 8),
            ([0.1, 0.9], 0.8, 1, "shape", 8),
            ([0.1, 0.9], 0.8, 1, "size", 8),
        ]
    )
    assert result["fsl_accuracy"] == result["pairwise_accuracy"] == 0.5
    assert result["fsl_accuracy_by_aspect"] == {"color": 1, "shape": 0, "size": 0.5}
    assert result["pairwise_accuracy_by_aspect"] == {"color": 1, "shape": 0.5, "size": 0}
    assert result["fsl_episodes"] == result["pairwise_episodes"] == [0, 0.5, 0.5, 0]


@pytest.mark.parametrize("distances", [[0.0, 0.0], [1.0, float("nan")], [float("nan"), 0.0]])
def test_a_tie_or_no_number_is_wrong(compute, distances):
    result = compute([(distances, 5.0, 1, "color", None)] * 3)
    assert result["fsl_accuracy"] == result["pairwise_accuracy"] == 0
    assert result["fsl_episodes"] is None


@pytest.mark.parametrize("answer", [0, 2, 1.5, -1])
def test_an_answer_that_is_no_other_candidate_is_refused(compute, answer):
    with pytest.raises(ValueError, match="Task 0"):
        compute([([0.1, 0.2], 0.3, answer, "color", 0)])


TASK = {"distances": [0.9, 0.1], "pair_distance": 1.2}


@pytest.mark.parametrize(
    ("predictions", "references", "pairwise"),
    [
        ([[0.9, 0.1], [0.1, 0.9, 0.5]], [1, 2], None),
        (np.array([[0.9, 0.1], [0.1, 0.9]]), torch.tensor([1, 1]), None),
        ([{"distances": torch.tensor([0.9, 0.1])}] * 2, [{"answer": 1}, {"answer": 0}], None),
        ([TASK] * 2, [{"answer": 1, "query": 7}, {"answer": 0, "episode": "a"}], 0.5),
    ],
)
def test_distances_and_answers_are_enough(metric, predictions, references, pairwise):
    result = metric.compute(predictions=predictions, references=references)
    assert (result["fsl_accuracy"], result.get("pairwise_accuracy")) == (0.5, pairwise)
    assert (result["fsl_accuracy_by_aspect"], result["fsl_episodes"]) == ({}, None)


def test_tasks_may_be_added_one_by_one_or_in_batches(metric):
    metric.add(prediction=[0.9, 0.1], reference=1)
    metric.add(predictions=[0.9, 0.1], references=1)
    metric.add_batch(predictions=[[0.9, 0.1]] * 2, references=[1, 0])
    assert metric.compute()["fsl_accuracy"] == 0.75


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({}, "no tasks"),
        ({"predictions": [], "references": []}, "no tasks"),
        ({"predictions": [TASK]}, "references must be a list.*not None"),
        ({"preds": [TASK], "references": [1]}, "Unknown argument 'preds'"),
        ({"predictions": TASK, "references": {"answer": 1}}, "predictions must be a list"),
        ({"predictions": [TASK] * 2, "references": [1]}, "2 predictions but 1 references"),
        ({"predictions": [1, 0], "references": [1, 1]}, "Task 0: .*distance to each"),
        ({"predictions": [["a", "b"]], "references": [1]}, "Task 0: .*distance to each"),
        ({"predictions": [{"scores": [1, 2]}], "references": [1]}, "lacks 'distances'"),
        ({"predictions": [TASK], "references": [{"label": 1}]}, "lacks 'answer'"),
        ({"predictions": [TASK], "references": ["red"]}, "position from 0 to 1, not 'red'"),
        ({"predictions": [TASK], "references": [{"answer": 1, "aspects": "a"}]}, "it 'aspect'"),
        ({"predictions": [TASK | {"distances": [1, 2, 3]}], "references": [1]}, "the negative"),
        ({"predictions": [TASK, [1, 2]], "references": [1, 1]}, "Task 1 has no pair_distance"),
    ],
)
def test_a_mistake_in_the_inputs_is_named(metric, inputs, cause):
    with pytest.raises(ValueError, match=cause):
        metric.compute(**inputs)
    assert metric.compute(predictions=[TASK], references=[1])["fsl_accuracy"] == 1
