import logging
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from run.__main__ import main
from run._cli import run_command
from vhda_jax.core.errors import UserError

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Arguments:
    number: int = 0


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(UserError("[b]ad\x1b"), 2, "error: [b]ad\\x1b\n"), (KeyboardInterrupt(), 130, "")],
)
def test_failures_end_without_a_traceback(capsys, error, status, message):
    def command(arguments):
        raise error

    with pytest.raises(SystemExit, match=f"^{status}$"):
        run_command(Arguments, command, [])
    assert capsys.readouterr() == ("", message)


def test_the_library_is_heard_only_during_a_command(capsys):
    logger = logging.getLogger("vhda_jax.anything")

    def command(arguments):
        logger.debug("hidden")
        logger.info("step %d", arguments.number)
        logger.warning("careful")

    for _ in range(2):
        run_command(Arguments, command, ["--number", "3"])
        logger.info("outside")
        assert capsys.readouterr() == ("", "step 3\nwarning: careful\n")


def test_help_lists_the_commands(capsys):
    main(["--help"])
    out = capsys.readouterr().out
    assert "Write a corpus in another format." in out
    assert "_cli" not in out


@pytest.mark.parametrize(
    ("argv", "message"),
    [(["decsribe"], "Did you mean describe"), (["describe"], "--dataset"), (["_cli"], "Unknown")],
)
def test_usage_errors(capsys, argv, message):
    with pytest.raises(SystemExit, match=r"^2$"):
        main(argv)
    assert message in capsys.readouterr().err


def test_every_help_has_an_example_and_none_imports_jax():
    script = """
import contextlib, io, sys
from run.__main__ import _commands, main
main(["--help"])
for name in _commands():
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main([name, "--help"])
    assert "example" in out.getvalue().lower(), name
    assert "jax" not in sys.modules, name
main(["describe", "--dataset", "sample"])
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "run.describe", "--dataset", "sample"]
    result = subprocess.run(command, cwd=ROOT, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")
