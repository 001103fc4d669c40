"""Pages that only the holder of a secret link can see.

TLS does not cover the HTTP servers, and loopback is open to every user of the node. So each request, whether for a
page, a websocket, JSON, metrics or a static file, must begin with /SECRET/. A path serves better than a cookie, which
a browser would also send to another user's port on the same host.
"""

import hmac
import secrets
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from tornado import httputil, routing, web

_SECRET_BYTES = 24


def quiet_application(routes: list[Any]) -> web.Application:
    """Tornado would log each request."""
    return web.Application(routes, log_function=lambda _: None)


class SecretRouter(routing.Router):
    """Stands between an HTTP server and the router that `pages` gives, which is asked for only with the secret."""

    def __init__(self, pages: Callable[[], routing.Router]) -> None:
        self.prefix = f"/{secrets.token_urlsafe(_SECRET_BYTES)}/"
        self._pages = pages
        self._refusal = quiet_application([(r".*", web.ErrorHandler, {"status_code": HTTPStatus.FORBIDDEN})])

    def find_handler(self, request: httputil.HTTPServerRequest, **options: Any) -> httputil.HTTPMessageDelegate | None:
        """The pages see the path without the secret, so that no log or report of theirs can hold it."""
        length = len(self.prefix)
        allowed = hmac.compare_digest(request.path[:length].encode(), self.prefix.encode())
        if not allowed:
            request.path = request.uri = "/"  # a mistyped link is still most of the secret
            return self._refusal.find_handler(request)
        request.path = "/" + (request.path[length:] or "status")
        request.uri = f"{request.path}?{request.query}" if request.query else request.path
        return self._pages().find_handler(request, **options)
