"""The command that serves over HTTP."""

from typing import Annotated

from typer import Argument, Option


def serve(
    run: Annotated[str | None, Argument(metavar="[RUN]", help="A finished run, or its model folder.")] = None,
    imputer: Annotated[
        str | None, Option("--imputer", metavar="IMPUTER", help="A folder from `raysys impute --save`.")
    ] = None,
    host: Annotated[str, Option(help="Any address but loopback needs RAYSYS_API_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="Answer 504 after this long.")] = None,
    dashboard: Annotated[bool, Option("--dashboard", help="Start Ray's dashboard too.")] = False,
) -> None:
    """Serve a model, an imputer or both over HTTP. One that is retrained in place is rolled out."""
    from raysys.serving.arguments import Arguments

    arguments = Arguments.checked({"run": run, "imputer": imputer, "timeout": timeout})

    from raysys.serving.guard import is_loopback, read_token

    read_token(None if is_loopback(host) else f"--host {host}")

    from raysys.pipeline.display import Display
    from raysys.serving.local import serve_locally

    serve_locally(arguments, host, port, Display(), dashboard=dashboard)
