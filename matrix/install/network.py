"""The user's index, proxy and certificate settings, and telling a fault of the machine from a fault of a package."""

import configparser
import os
import re
from collections.abc import Mapping
from pathlib import Path

_MACHINE_FAULT = re.compile(
    r"error sending request|failed to fetch|request failed after|dns error|failed to lookup address"
    r"|connection (?:refused|reset|closed|aborted)|operation timed out|network timeout|tunnel error"
    r"|invalid peer certificate|certificate verify failed|temporary failure in name resolution"
    r"|HTTP status (?:server|client) error|could not be queried|401 Unauthorized|403 Forbidden"
    r"|network (?:connectivity is|was) disabled|error decoding response body|hash mismatch"
    r"|no space left on device|disk quota exceeded|read-only file system|too many open files"
    r"|no interpreter found|failed to download|cannot allocate memory|permission denied",
    re.IGNORECASE,
)
_PIP_TO_UV = {"index-url": "UV_DEFAULT_INDEX", "extra-index-url": "UV_INDEX", "cert": "SSL_CERT_FILE"}
_UV_NAMES = {"UV_DEFAULT_INDEX": "UV_INDEX_URL", "UV_INDEX": "UV_EXTRA_INDEX_URL"}


def machine_fault(log: str) -> str | None:
    """The line of an installer's log that blames the network, the disk or the machine, if there is one."""
    lines = [line.strip() for line in log.splitlines() if _MACHINE_FAULT.search(line)]
    return lines[-1] if lines else None


def _pip_settings(environ: Mapping[str, str]) -> dict[str, str]:
    home = Path(environ.get("HOME", "~")).expanduser()
    config_home = Path(environ.get("XDG_CONFIG_HOME", home / ".config"))
    files = ["/etc/pip.conf", home / ".pip/pip.conf", config_home / "pip/pip.conf", environ.get("PIP_CONFIG_FILE", "")]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(map(str, files), encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError):
        parser.clear()  # pip itself would refuse the file, so it cannot be what the user relies on
    found = {
        name.replace("_", "-"): value
        for section in ("global", "install")
        if parser.has_section(section)
        for name, value in parser.items(section)
    }
    found.update({name[4:].lower().replace("_", "-"): value for name, value in environ.items() if name[:4] == "PIP_"})
    return found


def installer_environment(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """The environment for uv: the user's own, plus what they told only pip, which uv does not read."""
    env = {name: value for name, value in environ.items() if name not in ("VIRTUAL_ENV", "UV_PYTHON", "FORCE_COLOR")}
    pip = _pip_settings(environ)
    for option, name in _PIP_TO_UV.items():
        if pip.get(option) and not env.get(name) and not env.get(_UV_NAMES.get(name, name)):
            env[name] = " ".join(pip[option].split())
    if pip.get("proxy") and not (env.get("HTTPS_PROXY") or env.get("https_proxy")):
        env["HTTPS_PROXY"] = env["HTTP_PROXY"] = pip["proxy"]
    if pip.get("trusted-host"):
        env.setdefault("UV_INSECURE_HOST", " ".join(pip["trusted-host"].split()))
    if env.get("REQUESTS_CA_BUNDLE"):
        env.setdefault("SSL_CERT_FILE", env["REQUESTS_CA_BUNDLE"])
    return {"UV_SYSTEM_CERTS": "1", "UV_HTTP_TIMEOUT": "180", **env, "NO_COLOR": "1", "UV_NO_WRAP": "1"}
