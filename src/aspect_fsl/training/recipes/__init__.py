"""One recipe for each kind of supervision. To add one, add its file and its flag here."""

from collections.abc import Mapping
from typing import Any

from aspect_fsl.model.errors import InputError
from aspect_fsl.training.recipes.answers import FromAnswers
from aspect_fsl.training.recipes.base import Recipe
from aspect_fsl.training.recipes.generated import FromGenerated
from aspect_fsl.training.recipes.labels import FromLabels
from aspect_fsl.training.recipes.self_supervised import FromChanges
from aspect_fsl.training.recipes.table import FromTable

BY_FLAG: dict[str, type[Recipe]] = {
    "aspects": FromTable,
    "label": FromLabels,
    "answers": FromAnswers,
    "self_supervised": FromChanges,
}


def choose_recipe(options: Mapping[str, Any], generated: bool) -> type[Recipe]:
    chosen = [recipe for flag, recipe in BY_FLAG.items() if options.get(flag)]
    if len(chosen) > 1:
        raise InputError("Give only one of --aspects, --label, --answers and --self-supervised.")
    if generated and (chosen or options.get("holdout") or options.get("bins")):
        raise InputError(
            "Generated pictures bring their own tasks; drop the flags that choose tasks."
        )
    return FromGenerated if generated else chosen[0] if chosen else FromTable
