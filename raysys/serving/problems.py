"""Every error as `{"detail": one message}`."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from raysys.serving.schemas import MAX_BODY_BYTES, Problem

MEANINGS = {
    401: "The token is missing or wrong.",
    404: "The server was started without the model or imputer that this needs.",
    413: f"The body is larger than {MAX_BODY_BYTES // 2**20} MiB. Send it in several requests.",
    422: "The body is wrong. The message names the field.",
    429: "The server is overloaded. Try again after the seconds in Retry-After.",
    503: "No replica could be started.",
    504: "The answer took too long.",
}
RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning} for status, meaning in MEANINGS.items()
}
_CELL = "Input should be text, a finite number, true, false, null or a list of texts, within the limits"
_TYPES = ("constrained-str", "bool", "int", "float")


def explain_errors(api: FastAPI) -> None:
    @api.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        if error.status_code == 400:  # FastAPI's word for a body that Python's JSON reader gives up on.
            return _problem(422, "body: it is not JSON in UTF-8, or is nested too deeply.")
        detail = MEANINGS[413] if error.status_code == 413 else error.detail
        return _problem(error.status_code, detail, error.headers)

    @api.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        place, message = list(first["loc"][1:]), first["msg"]
        if first["type"] == "json_invalid":
            place, message = [], f"It is not JSON: {first['ctx']['error']} at character {place[0]}"
        elif isinstance(first.get("input"), bytes):
            message = "Send it with the header 'Content-Type: application/json'"
        elif len(place) > 2 and place[-1] in _TYPES and first["type"] != "extra_forbidden":
            place, message = place[:-1], _CELL  # Pydantic lists each type that a cell failed to be.
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in place)
        return _problem(422, f"{field.lstrip('.') or 'body'}: {message}.")


def _problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    # Escaped to ASCII, since a caller's text need not be valid Unicode.
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")
