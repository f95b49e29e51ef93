"""The interval of a share, for a model's expected accuracy and for a test's."""


def wilson_interval(share: float, count: float, quantile: float = 1.96) -> list[float]:
    """Among `count` independent trials (Wilson 1927). The normal `quantile` is that for 95% by default."""
    extra = quantile**2
    centre = (share * count + extra / 2) / (count + extra)
    half = quantile * (count * share * (1 - share) + extra / 4) ** 0.5 / (count + extra)
    return [max(0.0, centre - half), min(1.0, centre + half)]
