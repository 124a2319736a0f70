"""Listens on a socket and serves until interrupted."""

import ipaddress
import socket
from collections.abc import Callable, Sequence

import uvicorn

from haulage.catalog import open_catalog
from haulage.errors import HaulageError, UsageError
from haulage.server.app import create_app
from haulage.server.guard import Access
from haulage.text import keep_secret


def serve(host: str, port: int, token: str | None, host_names: Sequence[str], on_ready: Callable[[str], None]) -> None:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except socket.gaierror as error:
        raise UsageError(f"Cannot find the address of {host}: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{host} is not a host name or an address.") from None
    is_loopback = ipaddress.ip_address(address[0]).is_loopback
    if not token and (host_names or not is_loopback):
        raise UsageError("Serving beyond this machine needs a token. Set HAULAGE_TOKEN to a long random text.")
    keep_secret(token or "")
    access = Access(token, frozenset(name.lower() for name in ("localhost", host, *host_names)), not is_loopback)
    # This connection stays open so that SQLite does not fold its log into the file after every request.
    with open_catalog() as catalog:
        try:
            listener = socket.create_server(address[:2], family=family, backlog=512)
        except OSError as error:
            raise HaulageError(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port.") from None
        with listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small reply waits for an ACK
            config = uvicorn.Config(create_app(catalog.path, access), log_level="warning", proxy_headers=False)
            on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
            uvicorn.Server(config).run([listener])
