"""A real PostgreSQL server on loopback, in a folder of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

PASSWORD = "s3cret-Pw"


class Server(NamedTuple):
    url: str
    stop: Callable[[], None]
    """Ends the server as a crash would."""
    start: Callable[[], None]


@contextmanager
def postgresql():
    """Yield the URL of a new server, or skip the test if PostgreSQL is not installed."""
    with postgresql_server() as server:
        yield server.url


@contextmanager
def postgresql_server(syncs=False):
    """Yield a new server. It waits for the disk at each commit only with `syncs`."""
    found = [
        *map(Path, filter(None, [shutil.which("initdb")])),
        *Path("/usr/lib/postgresql").glob("*/bin/initdb"),
    ]
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            command = [found[0].with_name(program), "-D", f"{folder}/data", *words]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        run(
            "initdb",
            "-U",
            "shop",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "--no-sync",
            "-E",
            "UTF8",
            "--no-locale",
        )
        options = f"-h 127.0.0.1 -p {port} -k ''{'' if syncs else ' -F'}"
        server = Server(
            f"postgresql://shop:{PASSWORD}@127.0.0.1:{port}/postgres",
            lambda: run("pg_ctl", "stop", "-m", "immediate"),
            lambda: run("pg_ctl", "start", "-w", "-l", "log", "-o", options),
        )
        server.start()
        try:
            yield server
        finally:
            if (Path(folder) / "data/postmaster.pid").exists():
                server.stop()
