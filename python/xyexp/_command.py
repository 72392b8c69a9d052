"""Calling the `xyexp` command."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

INTERRUPTED = 130
# Enough for a failed job's message, with the end of its output.
QUOTED_LINES = 40


class Error(Exception):
    """xyexp has refused or failed. The message is its own."""


def executable() -> str:
    """The binary that was installed with this package, whatever PATH holds, unless $XYEXP names another."""
    if os.environ.get("XYEXP"):
        return os.environ["XYEXP"]
    # Imported here, since it would add 30 ms to the start of every plugin.
    from importlib.metadata import files

    return next(str(file.locate()) for file in files("xyexp") or [] if file.name == "xyexp")


def call(arguments: Sequence[str], folder: Path) -> bytes:
    """Runs the command in `folder`, passes on what it says as it comes, and returns its output."""
    # Plugins run in the caller's Python, which a notebook's PATH often does not lead to.
    environment = {"XYEXP_PYTHON": sys.executable, **os.environ}
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            [executable(), *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as process:
            said = relay(process)
        if process.returncode in (INTERRUPTED, -signal.SIGINT, -signal.SIGTERM):
            raise KeyboardInterrupt
        if process.returncode != 0:
            raise Error("".join(said[-QUOTED_LINES:]).strip() or f"xyexp ended with status {process.returncode}")
        output.seek(0)
        return output.read()


def relay(process: subprocess.Popen[str]) -> list[str]:
    """Copies its messages to sys.stderr, where a notebook shows them, until it ends."""
    said = []
    while True:
        try:
            for line in process.stderr or []:
                said.append(line)
                sys.stderr.write(line)
            return said
        except KeyboardInterrupt:
            # It may have had the same Ctrl-C from the terminal, and would take a second as an order to kill its jobs.
            process.terminate()
