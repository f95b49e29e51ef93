import numpy as np
import pytest

from aspect_fsl.ranking import search_scores


def test_the_scores_leave_out_the_query_and_follow_the_formula():
    right = np.isin(np.arange(21), [0, 1, 3, 20])
    scores = search_scores(lambda _: np.arange(21.0), lambda _: right, [[0]])
    expected = {"precision_at_10": 0.2, "map": (1 + 2 / 3 + 3 / 20) / 3, "chance": 3 / 20}
    assert scores == pytest.approx(expected)
