"""The card that each training run writes about its model."""

import re
from importlib.resources import files
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from aspect_fsl.evaluation.summary import CONTROLS, MEASURES, Table, summary_tables
from aspect_fsl.model.backbones import repository_of
from aspect_fsl.model.card import as_markdown_text
from aspect_fsl.model.configuration_aspect_ctm import AspectCTMConfig


def model_card(config: AspectCTMConfig, name: str) -> ModelCard:
    """From the config's provenance alone. A run that has not ended has no results yet."""
    provenance = config.provenance or {}
    report = provenance.get("results")
    kept = (report or {}).get("kept_classes")
    backbones = _backbones(config)
    header = ModelCardData(
        library_name="transformers",
        pipeline_tag="image-classification" if kept else "image-feature-extraction",
        tags=["aspect-fsl", "few-shot-learning", "metric-learning"],
        base_model=next(iter(backbones)) if len(backbones) == 1 else list(backbones) or None,
        model_name=_one_line(name),
        eval_results=_eval_results(report) if report else None,
    )
    return ModelCard.from_template(
        header,
        template_str=files(__package__).joinpath("model_card.md.jinja").read_text(encoding="utf-8"),
        name=name,
        config=config.without_paths(),
        module=re.sub(r"[^\w.]", "_", config.traversal_module or ""),
        provenance=provenance,
        training=provenance["training"],
        kept=kept,
        classes=list((config.id2label or {}).values()) if kept else [],
        tables=summary_tables(report) if report else [],
        backbones=backbones,
        text=as_markdown_text,
    )


def reader_card(config: AspectCTMConfig, name: str, table: Table) -> ModelCard:
    """Of a run with `--reader`."""
    backbones = _backbones(config)
    header = ModelCardData(
        library_name="transformers",
        tags=["aspect-fsl", "few-shot-learning", "metric-learning"],
        base_model=list(backbones) or None,
        model_name=_one_line(name),
    )
    return ModelCard.from_template(
        header,
        template_str=files(__package__)
        .joinpath("reader_card.md.jinja")
        .read_text(encoding="utf-8"),
        name=name,
        config=config,
        module=re.sub(r"[^\w.]", "_", config.reader_module or ""),
        record=(config.provenance or {})["reader"],
        table=table,
        backbones=backbones,
        text=as_markdown_text,
    )


def _backbones(config: AspectCTMConfig) -> dict[str, str | None]:
    """The repository of each that started from published weights, with its revision if that is known."""
    provenance, tower = config.provenance or {}, config.tower
    revisions = provenance.get("revisions", {})
    is_pretrained = provenance.get("training", {}).get("pretrained", True)
    found = (
        {tower["name"]: tower["revision"]} if config.joined and tower and tower["revision"] else {}
    )
    if is_pretrained and (repository := repository_of(config.backbone)):
        found[repository] = revisions.get(config.backbone)
    return found


def _one_line(value: object) -> str:
    return " ".join(str(value).split())


def _eval_results(report: dict[str, Any]) -> list[EvalResult]:
    data = _one_line(report["data"])
    return [
        EvalResult(
            task_type="image-feature-extraction",
            task_name="Aspect-based few-shot matching",
            dataset_type=re.sub(r"[^\w.-]+", "-", data, flags=re.ASCII).strip("-.") or "images",
            dataset_name=data,
            dataset_split="test",
            metric_type=f"{measure}_accuracy" + (f"_{control}" if control else ""),
            metric_name=f"{title} accuracy"
            + (f" (control: {CONTROLS[control]})" if control else ""),
            metric_value=round(scores[f"{measure}_accuracy"], 4),
        )
        for control, scores in {"": report, **report["controls"]}.items()
        for measure, title in MEASURES.items()
        if f"{measure}_accuracy" in scores
    ]
