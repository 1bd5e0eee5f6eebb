"""HTTP to the server on loopback."""

from __future__ import annotations

import http.client
import json
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

MAX_BODY = 16 << 20


def exchange(
    port: int, path: str, body: dict[str, Any] | None, seconds: float, stalled: Callable[[], bool] = lambda: False
) -> dict[str, Any]:
    """Send one request, a GET if it has no body, and wait that long for the whole reply. Status 0 is no reply."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=seconds + 5)
    signature = ""
    started, done, given_up = time.monotonic(), threading.Event(), dict[str, bool]()

    def watch(wire: socket.socket) -> None:
        while not given_up and not done.wait(min(0.2, seconds)):
            if time.monotonic() - started > seconds:
                given_up.update(timed_out=True)
            elif stalled():
                given_up.update(stalled=True)
        if given_up:
            with suppress(OSError):
                wire.shutdown(socket.SHUT_RDWR)

    try:
        connection.connect()
        threading.Thread(target=watch, args=(connection.sock,), daemon=True).start()
        payload = None if body is None else json.dumps(body).encode()
        connection.request("GET" if body is None else "POST", path, payload, {"Content-Type": "application/json"})
        response = connection.getresponse()
        data = response.read(MAX_BODY + 1)
        signature = response.getheader("Server", "")
        status, text = response.status, data.decode(errors="replace")
        if len(data) > MAX_BODY:
            status, text = 0, f"the reply is over the limit of {MAX_BODY:,} bytes"
    except (OSError, http.client.HTTPException) as error:
        status, text = 0, f"no answer ({type(error).__name__})"
    finally:
        done.set()
        connection.close()
    if given_up:
        status, text = 0, "no answer"
    return {"status": status, "body": text, "server": signature, "seconds": time.monotonic() - started, **given_up}
