"""Send files to the Hub in one commit, and say in one line why that failed."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import tqdm, validate_repo_id

from .errors import InputError

Files = Mapping[str, Path | bytes]


def check_destination(
    repo_id: str, token: bool | str | None = None, needs_token: bool = True
) -> None:
    try:
        validate_repo_id(repo_id)
    except HFValidationError:
        raise InputError(f"{repo_id!r} is no repository name; write it as user/name.") from None
    if needs_token and not (isinstance(token, str) or get_token()):
        raise InputError(
            f"Cannot push to {repo_id}: no token; run `hf auth login` or set HF_TOKEN."
        )


def upload(
    files: Files,
    repo_id: str,
    repo_type: str = "model",
    *,
    private: bool | None = None,
    revision: str | None = None,
    token: bool | str | None = None,
    commit_message: str | None = None,
    **commit_options: Any,
) -> str:
    """Commit `files`, creating the repository and the branch if need be. Returns the commit's URL.

    A new repository for a model is private unless `private` is False, since a model holds embeddings
    or hashes of the user's pictures, and values from their table.
    """
    check_destination(repo_id, token)
    api, bars = HfApi(token=token), set(map(id, tqdm._instances))
    try:
        sdk = "static" if repo_type == "space" else None
        hidden = True if private is None and repo_type == "model" else private
        created = api.create_repo(
            repo_id, repo_type=repo_type, private=hidden, exist_ok=True, space_sdk=sdk
        )
        repo_id = created.repo_id
        # Creating leaves an existing repository as it is, and that may be public.
        if private and not api.repo_info(repo_id, repo_type=repo_type).private:
            raise InputError(
                f"{repo_id} exists and is public; make it private or choose another name."
            )
        if revision and not revision.startswith("refs/pr/"):
            api.create_branch(repo_id, branch=revision, repo_type=repo_type, exist_ok=True)
        if isinstance(card := files.get("README.md"), bytes):
            files = {**files, "README.md": _naming(card, repo_id)}
        return api.create_commit(
            repo_id,
            [CommitOperationAdd(name, content) for name, content in files.items()],
            commit_message=commit_message or "Upload with aspect-fsl",
            repo_type=repo_type,
            revision=revision,
            **commit_options,
        )
    except InputError:
        raise
    except Exception as error:
        # The client leaves its bar open, and the error would go on in that line.
        for bar in [each for each in tqdm._instances if id(each) not in bars]:
            bar.close()
        raise InputError(
            f"Cannot push to {repo_id}: {_cause(error)}. Local files are untouched."
        ) from error


def _naming(card: bytes, repo_id: str) -> bytes:
    """A card whose snippets load this repository."""
    return re.sub(rb'(?m)^repo_id = ".*', f'repo_id = "{repo_id}"'.encode(), card)


def _cause(error: BaseException) -> str:
    """The client wraps what went wrong in several kinds of exception; this looks through them."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403):
        return f"the Hub refused the token ({status}); log in with one that may write there"
    if status and status >= 500:
        return f"the Hub had a server error ({status}); try again later"
    if any(kind.__name__ in ("TransportError", "ConnectionError") for kind in type(error).__mro__):
        return "the connection failed or was dropped; check the network and try again"
    if error.__cause__ and not status:
        return _cause(error.__cause__)
    return " ".join(str(error).split()).rstrip(".")
