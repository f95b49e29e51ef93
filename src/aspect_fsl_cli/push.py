"""The commands behind the scripts in hub_scripts/."""

import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from aspect_fsl_cli.main import new_app, run
from aspect_fsl_cli.printing import print_table

RepoId = Annotated[str, Argument(help="The repository, as user/name.")]
Private = Annotated[bool, Option("--private", help="Create it as a private repository.")]
Revision = Annotated[str | None, Option(help="The branch, which is created if need be.")]
DryRun = Annotated[bool, Option("--dry-run", help="List what would be sent, and send nothing.")]


def model(
    checkpoint: Annotated[str, Argument(help="A training run's folder.")],
    repo_id: RepoId,
    private: Annotated[
        bool | None,
        Option("--private/--public", help="Default: a new repository is private."),
    ] = None,
    revision: Revision = None,
    dry_run: DryRun = False,
) -> None:
    """Push a model with its image processor, its code and its card."""
    from aspect_fsl.model.loading import load_model

    with tempfile.TemporaryDirectory() as folder:
        _push(
            load_model(checkpoint).hub_files(folder), repo_id, "model", private, revision, dry_run
        )


def dataset(
    folder: Annotated[Path, Argument(help="What aspect-fsl dataset wrote.")],
    repo_id: RepoId,
    private: Private = False,
    revision: Revision = None,
    dry_run: DryRun = False,
) -> None:
    """Push the shapes data set with its card."""
    from aspect_fsl.hub.artefacts import dataset_files

    _push(dataset_files(folder), repo_id, "dataset", private or None, revision, dry_run)


def metric(
    repo_id: RepoId, private: Private = False, revision: Revision = None, dry_run: DryRun = False
) -> None:
    """Push the metric as a Space, for evaluate.load("user/name")."""
    from aspect_fsl.hub.artefacts import metric_files

    _push(metric_files(repo_id), repo_id, "space", private or None, revision, dry_run)


def _push(
    files: Mapping[str, Path | bytes],
    repo_id: str,
    repo_type: str,
    private: bool | None,
    revision: str | None,
    dry_run: bool,
) -> None:
    from aspect_fsl.model.uploading import check_destination, upload

    check_destination(repo_id, needs_token=not dry_run)
    sizes = {
        name: len(each) if isinstance(each, bytes) else each.stat().st_size
        for name, each in files.items()
    }
    if dry_run:
        kind = f"private {repo_type}" if private else repo_type
        title = f"Would send to the {kind} {repo_id}, on {revision or 'main'}"
        print_table(
            title, ["file", "bytes"], [[name, f"{size:,}"] for name, size in sorted(sizes.items())]
        )
    else:
        print(upload(files, repo_id, repo_type, private=private, revision=revision))


def main(command: Callable[..., Any]) -> None:
    app = new_app()
    app.command()(command)
    sys.exit(run(app, sys.argv[1:]))
