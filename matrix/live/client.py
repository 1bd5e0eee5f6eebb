"""HTTP to a user's server: its address, credentials, time and size limits, and waiting out a rate limit."""

import base64
import ipaddress
import json
import os
import re
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import httpx

from .. import __version__
from ..errors import UsageError
from ..util.secrets import KEY_VARIABLE, redact
from ..util.text import read_text
from .transport import NoAnswer, Silence, Transport

RETRIES = 4
MAX_WAIT = 60.0
"""Seconds of waiting out HTTP 429, for one request."""

_API_SUFFIX = re.compile(r"/(?:chat/completions|completions|models|responses)$")
_HEADER = re.compile(r"([!#-'*+.0-9A-Z^-z|~-]+):[ \t]*([\t -~]*)")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class Connection:
    """How to reach a server, and what its owner says about it."""

    url: str = field(repr=False)
    model: str | None = None
    headers: tuple[str, ...] = field(default=(), repr=False)
    """Each as ``Name: value``."""
    ca_bundle: Path | None = None
    api_key_env: str | None = None
    version: str | None = None
    backend: str | None = None
    timeout: float = 60.0
    max_tokens: int | None = None
    """Room for a reasoning model's thinking."""
    destructive: bool = False


def _address(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip() if "://" in text else f"http://{text.strip()}")
        if url.scheme in ("http", "https") and url.host and "%" not in url.host and 0 < (url.port or 80) < 65536:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    # The address is not repeated: it may hold a password.
    raise UsageError("--url is not an http or https address", "For example: --url http://localhost:8000")


def _api_key(variable: str | None, host: str) -> str:
    """A key that was set for another program goes only where it belongs: vLLM's, to a server on this machine."""
    usual = (KEY_VARIABLE, "VLLM_API_KEY") if _is_local(host) else (KEY_VARIABLE,)
    name = variable or next((name for name in usual if os.environ.get(name, "").strip()), None)
    key = os.environ.get(name, "").strip() if name else ""
    if variable and not key:
        raise UsageError("the variable that --api-key-env names is not set", "Give its name, not the key itself.")
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"the API key in {name} has a character that an HTTP header cannot carry")
    return key


def _extra_headers(lines: tuple[str, ...]) -> list[tuple[str, str]]:
    found = []
    for number, line in enumerate(lines, 1):
        if not (match := _HEADER.fullmatch(line.strip())):
            raise UsageError(f"--header number {number} is not 'Name: value' in ASCII on one line")
        found.append((match[1], match[2]))
    return found


def _trust(bundle: Path | None, scheme: str) -> ssl.SSLContext:
    if bundle is None:
        return httpx.create_ssl_context() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    certificates = "\n".join(_CERTIFICATE.findall(read_text(bundle)))
    if not certificates:
        raise UsageError(f"{bundle} holds no PEM certificate")
    try:
        return ssl.create_default_context(cadata=certificates)
    except (ssl.SSLError, TypeError):
        raise UsageError(f"{bundle} holds a damaged certificate") from None


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _pause(header: str | None, attempt: int) -> float:
    """The seconds that ``Retry-After`` asks for, else a doubling wait."""
    if header and re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    try:
        return max(0.0, (parsedate_to_datetime(header or "") - datetime.now(UTC)).total_seconds())
    except (TypeError, ValueError):
        return 0.5 * 2.0**attempt


class Client:
    """Sends one request at a time and follows no redirect, so that credentials go nowhere else."""

    def __init__(self, connection: Connection) -> None:
        if not 0 < connection.timeout <= 86_400:
            raise UsageError("--timeout must be more than 0 seconds and at most a day")
        url = _address(connection.url)
        path = url.path.rstrip("/")
        api = _API_SUFFIX.sub("", path)
        self._api = api if api != path or api.endswith("/v1") else f"{api}/v1"
        self._url = url
        self.address = str(url.copy_with(userinfo=b"", query=None, fragment=None, path=self._api or "/"))
        self.timeout = connection.timeout
        self.sent = 0
        """Requests sent, less those that a rate limit turned away."""
        key, extra = _api_key(connection.api_key_env, url.host), _extra_headers(connection.headers)
        headers = httpx.Headers({"User-Agent": f"guidecheck/{__version__}", "Content-Type": "application/json"})
        headers.update({"Authorization": f"Bearer {key}"} if key else {})
        headers.update(extra)
        self.has_credentials = bool(key or extra or url.userinfo)
        values = [*(value for _, value in extra), *url.params.values()]
        values += [value.split()[-1] for value in values if value.split()]
        values += [pair.partition("=")[2].strip('" ') for value in values for pair in value.split(";")]  # cookies
        login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode().rstrip("=") if url.userinfo else ""
        # With no password, the name is itself the token.
        self._secrets = {key, url.password or url.username, login, *(value for value in values if len(value) >= 6)}
        self._http = Transport(
            headers=headers, verify=_trust(connection.ca_bundle, url.scheme), trust_env=not _is_local(url.host)
        )

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def redact(self, text: str) -> str:
        """``text`` without the key or any header's value, which servers echo in their errors."""
        return redact(text, self._secrets)

    def send(self, path: str, body: Mapping[str, Any] | None = None) -> tuple[int, str]:
        """The status and text of a POST, or of a GET if there is no body. Raises ``NoAnswer``."""
        waited = 0.0
        for attempt in range(RETRIES + 1):
            status, text, retry_after = self._once(path, body)
            pause = _pause(retry_after, attempt)
            waited += pause
            if status != 429 or attempt == RETRIES or waited > MAX_WAIT:
                break
            self.sent -= 1
            time.sleep(pause)
        return status, text

    def _once(self, path: str, body: Mapping[str, Any] | None) -> tuple[int, str, str | None]:
        in_api = path.startswith("/v1/")
        url = self._url.copy_with(path=self._api + path[3:] if in_api else self._api.removesuffix("/v1") + path)
        content = None if body is None else json.dumps(body, default=float).encode()
        seconds = self.timeout if body else min(self.timeout, 15)
        self.sent += 1
        try:
            response, data = self._http.fetch(url, content, seconds)
        except NoAnswer as error:
            if error.kind == Silence.UNREACHABLE:
                raise NoAnswer(error.kind, f"cannot connect to {self.address}: {error}") from None
            raise
        text = data.decode("utf-8-sig", errors="replace")
        if response.is_redirect:
            text = f"redirected to {response.headers.get('location', '').partition('?')[0]}, which is not followed"
        return response.status_code, text, response.headers.get("retry-after")
