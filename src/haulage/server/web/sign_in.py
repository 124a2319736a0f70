"""Asks a browser for the token, at the address of the page that it wanted."""

import hashlib
import hmac
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from haulage.server.calls import read_body
from haulage.server.web.rendering import html_reply, render

_LONGEST_FORM = 16_384


def _cookie(request: Request, token: str) -> tuple[str, str]:
    """Browsers send a cookie to every port of a host, so this one is not the token, and opens only the pages."""
    return f"haulage-{request.url.port or 0}", hmac.new(token.encode(), b"pages", hashlib.sha256).hexdigest()


def is_signed_in(request: Request, token: str) -> bool:
    name, value = _cookie(request, token)
    return hmac.compare_digest(request.cookies.get(name, "").encode(), value.encode())


async def sign_in(request: Request, token: str) -> Response:
    is_attempt = request.method == "POST"
    if is_attempt and (form := await read_body(request, _LONGEST_FORM)):
        given = parse_qs(form.decode(errors="replace")).get("token", [""])[0].strip()
        if hmac.compare_digest(given.encode(), token.encode()):
            reply = RedirectResponse(f"{request.url.path}?{request.url.query}".removesuffix("?"), 303)
            is_secure = request.headers.get("origin", "").startswith("https:")
            reply.set_cookie(*_cookie(request, token), httponly=True, samesite="lax", secure=is_secure)
            return reply
    return html_reply(render("sign_in.html", is_wrong=is_attempt), 401)
