"""docs/production.md, from its first command to its last."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pandas as pd
import psycopg
import servers
from hosts import Host
from PIL import Image
from toys import toy

from aspect_fsl import Index

PAGE = (Path(__file__).parents[2] / "docs/production.md").read_text("utf-8")
PREFIX = str(Path(sys.executable).parents[1])


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, flags=re.DOTALL)


def shell(line, **variables):
    path = f"{PREFIX}/bin:{servers.postgres_programs()}:{os.environ['PATH']}"
    own = os.environ | variables | {"PATH": path}
    return subprocess.check_output(["bash", "-ec", line], env=own, text=True, timeout=300)


def test_the_unit_is_one_that_systemd_takes(program):
    Path("aspect-fsl@.service").write_text(blocks("ini")[0].replace("/opt/aspect-fsl", PREFIX))
    words = [program("systemd-analyze"), "verify", "./aspect-fsl@.service"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, "aspect-fsl@" in done.stderr) == (0, False), done.stderr


def test_from_a_feed_to_two_services_and_back_from_a_backup(toys, worded, postgres, program):
    indexing, curls, backup, restore = blocks("sh")
    rows = pd.read_csv(toys / "metadata.csv")[::3].assign(sku=range(15970, 16030))
    Path("query.png").write_bytes(Path(toy(toys)).read_bytes())
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        for name in ("first", "second"):
            connection.execute(f"CREATE DATABASE {name}")
    first, second = (postgres.url.removesuffix("postgres") + name for name in ("first", "second"))
    unit = dict(line.split("=", 1) for line in blocks("ini")[0].splitlines() if "=" in line)
    variables = dict(line.split("=", 1) for line in blocks("env")[0].splitlines())

    with ExitStack() as stack:

        def start(port, database):
            """As systemd would."""
            lines = (unit[key].replace("%i", str(port)) for key in ("ExecStart", "ExecStartPost"))
            serving, waiting = (e.replace("/opt/aspect-fsl", PREFIX) for e in lines)
            words = shlex.split(serving.replace("${INDEX}", f"{database}#shop"))
            process = stack.enter_context(subprocess.Popen(words, env=os.environ | variables))
            stack.callback(process.kill)
            assert json.loads(shell(waiting)) == {"status": "ok"}
            return process

        def answers():
            lines = curls.replace("cdn.example.com", host.name).splitlines()
            return [json.loads(shell(line) or "{}").get("hits") for line in lines]

        files = {
            f"images/{e.sku}.jpg": (toys / e.file_name).read_bytes() for e in rows.itertuples()
        }
        host = stack.enter_context(Host(files))
        feed = rows.assign(
            gender=rows.side.map({"left": "Men", "right": "Women"}),
            image_link=[f"{host.url}/{name}" for name in files],
        )[["sku", "gender", "colour", "image_link"]]
        feed[:50].to_csv("feed.csv", index=False)
        # A tiny model stands in for the default, and the host is on loopback.
        indexing = indexing.replace("--ray local", f"--ray local --model {worded} --private-hosts")
        helpers = []
        host.faults["images/15970.jpg"] = lambda _: (
            helpers.append(shell("ss -Hltnp; ps -e -o args")) or True
        )
        assert "holds 50 images" in shell(indexing, DB=first)
        listening = [e.split()[3] for e in helpers[0].splitlines() if e.startswith("LISTEN")]
        assert ("raylet" in helpers[0], "dashboard.py" in helpers[0]) == (True, False)
        assert all("127.0.0." in each for each in listening)

        services = [start(port, first) for port in (8001, 8002)]
        stack.enter_context(servers.nginx(program("nginx"), "", blocks("nginx")[0]))
        by_name, by_upload, _ = before = answers()
        assert {(e["row"]["gender"], e["row"]["colour"]) for e in by_name[:5]} == {("Women", "red")}
        assert by_upload[0]["file_name"] == f"{host.name}/images/15970.jpg"
        assert Image.open("thumbnail.jpg").size == (32, 32)

        # The services answer in the middle of a later run.
        meanwhile, _ = [], host.sent()
        host.faults = {"images/16029.jpg": lambda _: meanwhile.append(answers()) or True}
        feed.to_csv("feed.csv", index=False)
        shell(indexing.splitlines()[0].replace("--ray local", ""), DB=first)
        assert (meanwhile, len(host.sent())) == ([before], 10)
        writer = {"Authorization": f"Bearer {variables['ASPECT_FSL_WRITE_TOKEN']}"}
        added = httpx.put(
            "http://127.0.0.1:8080/pictures/mine.png",
            content=files["images/15971.jpg"],
            headers=writer,
            timeout=60,
        )
        assert added.is_success
        after = answers()

        shell(backup + restore, DB=first, NEW_DB=second)
        for port, process in zip((8001, 8002), services, strict=True):
            process.terminate()
            assert (process.wait(60), answers()) == (0, after)
            start(port, second)
        assert answers() == after
        assert Index(f"{second}#shop").rows() == Index(f"{first}#shop").rows()
        assert len(Index(f"{second}#shop")) == 61
