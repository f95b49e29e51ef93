"""The seconds until `serve` is ready, and its first searches beside its later ones."""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx
from common import finish, rounded, write_photos

from aspect_fsl import build_index

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Command

PICTURES = 1000
THINGS = ("shoe", "boat", "tree", "lamp", "horse", "cup")


def searches(client, folder):
    """No request is repeated, so that none is answered from memory."""
    ways = {
        "words": lambda number: {"json": {"text": f"a red {THINGS[number]}"}},
        "saved": lambda number: {"json": {"query": f"{number}.jpg", "aspect": "mine"}},
        "upload": lambda number: {"files": {"query": (folder / f"{number}.jpg").read_bytes()}},
    }
    found = {}
    for name, request in ways.items():
        answers = (client.post("/search", **request(each)) for each in range(len(THINGS)))
        first, *later = (1000 * e.raise_for_status().elapsed.total_seconds() for e in answers)
        found[name] = {"first_ms": first, "later_ms": median(later)}
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder, serve = Path(name), Command()
        write_photos(folder / "photos", PICTURES, (320, 240))
        write_photos(folder / "new", len(THINGS), (400, 300))
        build_index(folder / "photos", folder / "index").define("mine", values=["warm", "cold"])
        try:
            start = time.perf_counter()
            with httpx.Client(base_url=serve("serve", folder / "index"), timeout=120) as client:
                client.get("/health").raise_for_status()
                result = {"pictures": PICTURES, "ready_seconds": time.perf_counter() - start}
                result["searches"] = searches(client, folder / "new")
        finally:
            serve.kill()
    finish(rounded(result))
