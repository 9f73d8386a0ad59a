"""The `raysys` command, as a user runs it."""

import subprocess
import sys


def options(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def raysys(*arguments, status=0, program=(sys.executable, "-m", "raysys"), **popen):
    done = subprocess.run([*program, *map(str, arguments)], capture_output=True, text=True, **popen)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def refusal(*arguments):
    """The one message of a command that exits with status 2."""
    errors = raysys(*arguments, status=2).stderr
    assert "Traceback" not in errors
    assert errors.count("Error: ") == 1
    return errors.split("Error: ")[1]
