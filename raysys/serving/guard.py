"""Who may call, and with how large a body. It is decided before a byte of the body is read."""

import hmac
import os
from hashlib import sha256
from ipaddress import ip_address
from time import perf_counter

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from raysys.errors import InputError
from raysys.serving.metrics import Latency
from raysys.serving.problems import MEANINGS
from raysys.serving.schemas import MAX_BODY_BYTES

TOKEN = "RAYSYS_API_TOKEN"
# A browser cannot send the token for these, and they say nothing of the model.
OPEN_PATHS = ("/docs", "/openapi.json")


def read_token(needed_for: str | None = None) -> str:
    """The token, from the environment alone: Ray shows and logs an application's arguments."""
    token = os.environ.get(TOKEN, "").strip()
    if needed_for and not token:
        raise InputError(f"{needed_for} needs a token, since answers reveal users' tastes. Set {TOKEN}.")
    return token


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, token: str, latency: Latency) -> None:
        self.app, self.latency = RequestBodyLimitMiddleware(app, MAX_BODY_BYTES), latency
        # Digests are of one length, so the comparison does not even show the token's.
        self._digest = sha256(os.fsencode(token)).digest() if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started = perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                endpoint = getattr(scope.get("route"), "name", "other")
                self.latency.observe(endpoint, message["status"], perf_counter() - started)
            await send(message)

        return await (self._stranger(scope) or _too_large(scope) or self.app)(scope, receive, timed)

    def _stranger(self, scope: Scope) -> Response | None:
        if scope["path"].removeprefix(scope.get("root_path", "")) in OPEN_PATHS:
            return None
        headers = Headers(scope=scope)
        if self._digest is None:
            # A web page can point its own name at 127.0.0.1, but its requests then carry that name.
            host = headers.get("host", "localhost")
            if is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]):
                return None
            return JSONResponse({"detail": f"Without {TOKEN}, only requests to localhost are served."}, 403)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        digest = sha256(given.strip().encode("latin-1")).digest()
        if hmac.compare_digest(digest, self._digest) and scheme.lower() == "bearer":
            return None
        detail = f"Send the header 'Authorization: Bearer <the server's {TOKEN}>'."
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})


def _too_large(scope: Scope) -> Response | None:
    """Starlette's limit counts a body of unstated length. For this one its message would not help."""
    if int(Headers(scope=scope).get("content-length", 0)) <= MAX_BODY_BYTES:
        return None
    return JSONResponse({"detail": MEANINGS[413]}, 413)
