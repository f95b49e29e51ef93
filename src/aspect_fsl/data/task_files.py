"""Read tasks from a JSON Lines file."""

import warnings
from pathlib import Path
from typing import Any

from aspect_fsl.data.sheets import read_json_lines
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.pipeline import task_images


def read_task_file(path: Path) -> list[dict[str, Any]]:
    """Tasks for the pipeline, each checked, with paths taken relative to the file."""

    def locate(name: object) -> str:
        if not isinstance(name, str):
            raise InputError(f"{name!r} is no path; write each image as a string.")
        image = path.parent / name
        image = image if image.exists() else path.parent / name.replace("\\", "/")
        if not image.is_file():
            raise InputError(f"Image {image} does not exist; paths are relative to the task file.")
        return str(image)

    tasks = []
    for line, row in read_json_lines(path):
        try:
            # The pipeline warns when it runs the task.
            with warnings.catch_warnings(action="ignore"):
                query, candidates, _ = task_images(row)
            examples = row.get("examples") and list(map(locate, row["examples"]))
            tasks.append(
                {
                    "query": locate(query),
                    "candidates": list(map(locate, candidates)),
                    "examples": examples,
                }
                | {key: row[key] for key in ("aspect", "values") if key in row}
            )
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    if not tasks:
        raise InputError(f"{path} holds no tasks; write one a line.")
    return tasks
