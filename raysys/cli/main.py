"""The `raysys` command. Each command imports what it needs, so that `--help` is quick."""

import signal
import sys
import warnings
from io import TextIOWrapper

from typer import Typer

from raysys.cli import comparing, imputing, scoring, serving, studies, training
from raysys.cli.output import plain
from raysys.errors import DiskFullError, InputError
from raysys.files import full_disk_explained

app = Typer(
    help="Predict clicks with a graph attention network injected into a language model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    training.demo,
    training.inspect,
    training.train,
    scoring.predict,
    scoring.recommend,
    scoring.explain,
    comparing.compare,
    comparing.evaluate,
    comparing.report,
    imputing.impute,
    serving.serve,
):
    app.command()(command)
app.add_typer(studies.study, name="study")


def main(arguments: list[str] | None = None) -> None:
    """Exit with status 2 and one message where the user's input is wrong."""
    # As after Ctrl-C, drafts are removed and a private Ray is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, TextIOWrapper):  # A terminal or a pipe may lack some letters of a title.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = _one_line
    try:
        with full_disk_explained():
            app(arguments, prog_name="raysys")
    except DiskFullError as error:
        sys.exit(f"Error: {error.strerror}")
    except InputError as error:
        print(f"Error: {plain(str(error))}", file=sys.stderr)
        sys.exit(2)


def _one_line(message: Warning | str, *_: object, **__: object) -> str:
    return f"Warning: {plain(str(message))}\n"
