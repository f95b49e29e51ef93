"""Someone else's process, which runs what a card says."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path


def fresh_process(code, home, with_models=False):
    """What the code prints last, run with an empty cache and nobody to answer a prompt.

    Args:
        with_models: The cache has the models that the tests have fetched.
    """
    home.mkdir()
    if with_models:
        (home / "hub").symlink_to(Path(os.environ["HF_HOME"], "hub"))
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=home,
        env=os.environ | {"HF_HOME": str(home)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "trust_remote_code" not in done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def snippets(card):
    return re.findall(r"```python\n(.*?)```", card.decode(), flags=re.DOTALL)
