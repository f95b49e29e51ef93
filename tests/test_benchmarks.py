import importlib
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.parametrize("name", sorted(path.stem for path in BENCHMARKS.glob("*.py")))
def test_a_benchmark_finds_all_that_it_imports(name, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    # The peers are not under test.
    parts = ("datasets", "methods", "samplers", "utils")
    for peer in ("faiss", "lance", "easyfsl", *(f"easyfsl.{part}" for part in parts)):
        monkeypatch.setitem(sys.modules, peer, MagicMock())
    assert Path(importlib.import_module(name).__file__).parent == BENCHMARKS
