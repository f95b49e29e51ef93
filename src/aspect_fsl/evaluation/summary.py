"""A report as small tables of text, for the terminal and for cards."""

from dataclasses import dataclass
from typing import Any

MEASURES = {"fsl": "few-shot", "pairwise": "pairwise", "flip": "flip"}
CONTROLS = {
    "chance": "chance",
    "context_free": "backbone, no context",
    "untrained": "backbone with examples, no training",
    "other_examples": "other aspect's examples",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


def summary_tables(report: dict[str, Any]) -> list[Table]:
    if not (seeds := report.get("seeds")):
        return _run_tables(report)
    rows = [
        [title, f"{100 * each['mean']:.1f}", f"{100 * each['deviation']:.1f}"]
        for name, title in MEASURES.items()
        if (each := seeds.get(f"{name}_accuracy"))
    ]
    title = f"Accuracy in % over the seeds {', '.join(map(str, seeds['seeds']))}"
    return [*_run_tables(report), Table(title, ["", "mean", "deviation"], rows)]


def _run_tables(report: dict[str, Any]) -> list[Table]:
    if "questions" in report:
        simulated = (
            f", {report['simulated']:.0%} of the answers simulated" if report["simulated"] else ""
        )
        parts = {
            f"{report['data']}{simulated}": report,
            "Those whose query is a new image": report.get("new_queries"),
        }
        return [_agreement_table(title, part) for title, part in parts.items() if part]
    if "label" not in report:
        return _aspect_tables(report)
    kept = report.get("kept_classes", {})
    return [_few_shot_table(report), *([_kept_table(kept)] if "accuracy" in kept else [])]


def _methods(report: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {"model": report, **{CONTROLS[name]: each for name, each in report["controls"].items()}}


def _agreement_table(title: str, report: dict[str, Any]) -> Table:
    header = ["", f"the majority, in {report['untied']:,} untied"]
    rows = [[name, percent(each, "fsl")] for name, each in _methods(report).items()]
    if report["repeated"]:
        header.append(f"one person, in {report['repeated']:,} asked of several")
        rows = [
            [*row, percent(each, "vote")]
            for row, each in zip(rows, _methods(report).values(), strict=True)
        ]
        rows.append(["another person", "", f"{100 * report['participant_agreement']:.1f}"])
    return Table(
        f"{title}: {report['questions']:,} unseen questions. Agreement in % (95% interval) with",
        header,
        rows,
    )


def _few_shot_table(report: dict[str, Any]) -> Table:
    title = (
        "{data}: {ways}-way {shots}-shot by {label} with {classifier}, {episodes:,} episodes from "
        "{classes:,} classes of {images:,} unseen images. Accuracy in % (95% interval)"
    ).format_map(report)
    return Table(
        title,
        ["", "few-shot"],
        [[name, percent(each, "fsl")] for name, each in _methods(report).items()],
    )


def _kept_table(kept: dict[str, Any]) -> Table:
    title = (
        "Its own {classes:,} classes, predicted for {images:,} unseen images. "
        "Accuracy in % (95% interval)"
    ).format_map(kept)
    return Table(title, ["", "accuracy"], [["model", _within(kept["accuracy"], kept["interval"])]])


def _aspect_tables(report: dict[str, Any]) -> list[Table]:
    methods = _methods(report)
    relaxed = f", {report['relaxed']:.0%} of them relaxed" if report["relaxed"] else ""
    tables = [
        Table(
            f"{report['data']}: {report['tasks']:,} tasks with {report['candidates']} candidates on "
            f"{report['images']:,} unseen images{relaxed}. Accuracy in % (95% interval)",
            ["", *MEASURES.values()],
            [
                [name, *(percent(scores, each) for each in MEASURES)]
                for name, scores in methods.items()
            ],
        )
    ]
    plain = report["controls"]["context_free"]
    columns = [(report, "fsl"), (plain, "fsl"), (report, "pairwise"), (report, "flip")]
    rows = [
        [
            aspect,
            *(
                f"{100 * scores[f'{name}_accuracy_by_aspect'][aspect]:.1f}"
                for scores, name in columns
            ),
        ]
        for aspect in report["fsl_accuracy_by_aspect"]
    ]
    tables.append(
        Table("By aspect, in %", ["", "few-shot", "no context", "pairwise", "flip"], rows)
    )
    if search := report.get("search"):
        rows = [
            [
                name,
                ranked(each),
                ranked(each["plain"]),
                ranked(each["context_free"]),
                f"{100 * each['chance']:.1f}",
            ]
            for name, each in search.items()
        ]
        header = ["", "with examples", "plain similarity", "backbone", "chance"]
        tables.append(Table("Search, precision at 10 / MAP in %", header, rows))
    if report["fsl_episodes"]:
        rows = [
            [MEASURES[name], *(f"{100 * share:.1f}" for share in report[f"{name}_episodes"])]
            for name in ("fsl", "pairwise")
        ]
        tables.append(Table("Episodes by tasks right, in %", ["", "0", "1", "2", "3"], rows))
    return tables


def percent(scores: dict[str, Any], measure: str) -> str:
    return _within(scores[f"{measure}_accuracy"], scores.get(f"{measure}_interval"))


def _within(share: float, interval: list[float] | None) -> str:
    text = f"{100 * share:.1f}"
    return f"{text} ({100 * interval[0]:.1f}-{100 * interval[1]:.1f})" if interval else text


def ranked(scores: dict[str, Any]) -> str:
    return f"{100 * scores['precision_at_10']:.1f} / {100 * scores['map']:.1f}"
