"""The user's index, proxy and certificate settings, as files for an installer's container."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from ..network import installer_environment

FOLDER = "/run/guidecheck"
_CARRIED = re.compile(
    r"UV_(?:DEFAULT_INDEX|INDEX\w*|EXTRA_INDEX_URL|INSECURE_HOST|HTTP_\w+|SYSTEM_CERTS|PYTHON_INSTALL_MIRROR|NO_WRAP)"
    r"|(?i:(?:https?|all|no)_proxy)|NO_COLOR"
)


def files(variables: Mapping[str, str], environ: Mapping[str, str] = os.environ) -> dict[str, Path | bytes]:
    """What to put in ``FOLDER``: a ``settings`` script that also exports ``variables``, and the files that it names."""
    env = installer_environment(environ)
    exports = {name: value for name, value in env.items() if _CARRIED.fullmatch(name)}
    home = Path(env.get("HOME", "~")).expanduser()
    user_config = Path(env.get("XDG_CONFIG_HOME", home / ".config"), "uv/uv.toml")
    places = {
        "SSL_CERT_FILE": ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"],
        "SSL_CLIENT_CERT": [],
        "NETRC": [str(home / ".netrc")],
        "UV_CONFIG_FILE": [str(user_config), "/etc/uv/uv.toml"],
    }
    found: dict[str, Path | bytes] = {}
    for variable, usual in places.items():
        path = next((Path(name) for name in (env.get(variable), *usual) if name and Path(name).is_file()), None)
        if path is not None:
            found[variable.lower()] = path
            exports[variable] = f"{FOLDER}/{variable.lower()}"
    script = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in {**exports, **variables}.items())
    return {**found, "settings": script.encode()}
