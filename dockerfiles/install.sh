#!/bin/sh
# Install exact pins into /opt/venv. Everything that it is told is in /run/guidecheck, a volume that is not committed:
#   settings          exports: PYTHON_VERSION, BUILD_FLAGS, and the user's index, proxy and certificate variables
#   requirements.txt  the pins
set -eu
. /run/guidecheck/settings
export UV_CACHE_DIR=/var/tmp/uv-cache UV_PYTHON_INSTALL_DIR=/opt/python
uv=/opt/guidecheck/uv
[ -d /opt/venv ] || $uv venv --python "$PYTHON_VERSION" /opt/venv
# shellcheck disable=SC2086
$uv pip install --python /opt/venv --no-deps $BUILD_FLAGS --requirements /run/guidecheck/requirements.txt
rm -rf "$UV_CACHE_DIR"
