"""A proxy on loopback that delays each round trip."""

import asyncio
import copy
import threading
from contextlib import contextmanager, suppress


@contextmanager
def delayed(database, seconds):
    """The same database, reached through the proxy."""
    [(name, block)] = database.block.items()
    loop = asyncio.new_event_loop()

    async def forward(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 18):
                loop.call_later(seconds / 2, writer.write, data)
        loop.call_later(seconds / 2, writer.close)

    async def serve(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", block["Port"])
        await asyncio.gather(forward(reader, inner_writer), forward(inner_reader, writer))

    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    port = server.sockets[0].getsockname()[1]
    threading.Thread(target=loop.run_forever, daemon=True).start()
    far = copy.copy(database)
    far.block, far.url = {name: block | {"Port": port}}, database.url.replace(f":{block['Port']}/", f":{port}/")
    try:
        yield far
    finally:
        loop.call_soon_threadsafe(server.close)
