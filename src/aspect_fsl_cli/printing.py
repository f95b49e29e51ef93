"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table


def plain(text: object) -> str:
    """One line, without control characters that a file name or label could send to the terminal."""
    return "".join(char if char.isprintable() else " " for char in str(text))


def say(text: object) -> None:
    print(plain(text), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    if title:
        print(plain(title))
    # A pipe has no width to fit, and folding would break file names in two.
    width = None if sys.stdout.isatty() else 400
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def say_taken(index: Any, names: str | Iterable[str] | None, columns_first: bool = False) -> None:
    """Which was taken, of a column and an aspect that share a name."""
    for name in [names] if isinstance(names, str) else names or ():
        if note := index.taken(name, columns_first):
            say(note)


def say_copied(paths: Mapping[str, Path], folder: Path, link: bool) -> None:
    count = f"{len(paths):,} picture" + "s" * (len(paths) != 1)
    say(f"{'Linked' if link else 'Copied'} {count} into {folder}; nothing was replaced.")


def aspect_note(
    read: str | None,
    has_words: bool,
    aspect: object,
    values: list[str] | None,
    way: str = "examples",
) -> str:
    """The end of a heading, which says in what the results are alike.

    Args:
        read: The name of what the examples show.
        has_words: Whether there were examples, and a vocabulary to name them with.
    """
    if aspect:
        return f", in {' and '.join(aspect) if isinstance(aspect, dict) else aspect}"
    if values:
        return f", in being {' or '.join(values)}"
    name = read or ("something I have no word for" if has_words else None)
    return f", in {name} (read from the {way})" if name else ""


def print_expectation(quality: Mapping[str, Any]) -> None:
    if "expected_accuracy" in quality:
        low, high = quality["expected_interval"]
        print(
            f"It expects to get {quality['expected_accuracy']:.0%} of the collection's other pictures right "
            f"(90% interval: {low:.0%} to {high:.0%})."
        )
    if pairs := [" and ".join(each) for each in quality.get("confused", ())]:
        print(plain(f"It most confuses {'; '.join(pairs)}."))
    if quality.get("agreement") is not None:
        print(
            f"It agrees with {quality['agreement']:.0%} of held-out choices. Plain similarity agrees "
            f"with {quality['plain']['agreement']:.0%}, and chance with 50%."
        )


def print_report(report: dict[str, Any]) -> None:
    from aspect_fsl.evaluation.summary import summary_tables

    for table in summary_tables(report):
        print_table(table.title, table.header, table.rows)
