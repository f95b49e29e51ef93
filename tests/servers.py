"""Servers on free loopback ports: our own commands, and PostgreSQL."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Command:
    """Starts a command on one port, in place of the last one, which is killed."""

    def __init__(self):
        self.port, self.process = free_port(), None

    def __call__(self, *words):
        self.kill()
        command = [
            sys.executable,
            "-m",
            "aspect_fsl_cli",
            *map(str, words),
            "--port",
            str(self.port),
        ]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        address = re.search(r"http://\S+/", self.process.stdout.readline())[0]
        assert address == f"http://127.0.0.1:{self.port}/"
        return address

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None


def postgres_programs():
    """Of a PostgreSQL with pgvector, in $POSTGRES_BIN."""
    found = shutil.which("pg_ctl", path=os.environ.get("POSTGRES_BIN", ""))
    return found and Path(found).parent


class PostgresServer:
    def __init__(self, folder):
        self.folder, port = folder, free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        if self.user:
            shutil.chown(folder, self.user)
        self.run("initdb", "--auth=trust", "--username=postgres", "--no-sync", "--encoding=UTF8")
        with open(Path(folder, "data/postgresql.conf"), "a") as file:
            file.write(f"port={port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\n")
            file.write("shared_buffers=512MB\nmax_wal_size=4GB\n")

    def run(self, program, *words):
        command = [postgres_programs() / program, "-D", Path(self.folder, "data"), *words]
        subprocess.run(
            command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        self.run("pg_ctl", "start", "--log", Path(self.folder, "log"))

    def stop(self):
        self.run("pg_ctl", "stop", "--mode", "immediate")


@contextmanager
def postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = PostgresServer(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()
