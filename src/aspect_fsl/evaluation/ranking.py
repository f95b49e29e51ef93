"""How good a search is: precision at 10 and mean average precision."""

import numpy as np

TOP = 10


def ranking_scores(right: np.ndarray) -> tuple[float, float]:
    """Precision at 10 and average precision, from whether each hit of a whole ranking is right."""
    precision = right.cumsum() / np.arange(1, len(right) + 1)
    return float(right[:TOP].mean()), float(precision[right].sum() / max(1, right.sum()))
