"""Who may ask, and what a browser may do with the answer."""

import base64
import ipaddress
import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1"})
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-DNS-Prefetch-Control": "off",  # or showing a crawled link would look its host up
    "Cache-Control": "no-cache",
}
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+?)\.?)(?::\d{1,5})?")


@dataclass(frozen=True)
class Guard:
    names: frozenset[str] = LOOPBACK_NAMES
    token: str | None = None
    any_address: bool = False  # only a name can be rebound to us by another site, so addresses are safe

    async def __call__(self, request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response: Response
        if not self._is_our_host(request.headers.get("host", "")):
            text = "The dashboard does not go by this name. Start it with --allow-host NAME."
            response = PlainTextResponse(text, 400)
        elif not self._has_token(request.headers.get("authorization", "")):
            challenge = {"WWW-Authenticate": 'Basic realm="crawlmill", charset="UTF-8"'}
            response = PlainTextResponse(
                "Give the token as the password, with any user name.", 401, challenge
            )
        else:
            response = await answer(request)
        response.headers.update(HEADERS)
        return response

    def _is_our_host(self, header: str) -> bool:
        if not (found := _HOST.fullmatch(header.lower())):
            return False
        host = found[1] or found[2]
        return host in self.names or (self.any_address and _is_address(host))

    def _has_token(self, header: str) -> bool:
        if self.token is None:
            return True
        scheme, _, credentials = header.partition(" ")
        given = credentials.strip().encode("latin-1")
        if scheme.lower() == "basic":
            try:
                given = base64.b64decode(given).partition(b":")[2]
            except ValueError:
                return False
        return scheme.lower() in ("basic", "bearer") and secrets.compare_digest(given, self.token.encode())


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
