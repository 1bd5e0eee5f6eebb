#!/bin/sh
# install-vendor.sh rocm|cpu: put one vLLM release into the base's own Python, and check that it is that vendor's build.
# Everything that it is told is in /run/guidecheck, a volume that is not committed:
#   settings          exports: METHOD (image, wheel, source or empty), RELEASE, SOURCE, TORCH, EXTRA, BUILD_FLAGS,
#                     perhaps PYTORCH_ROCM_ARCH, and the user's index, proxy and certificate variables
#   requirements.txt  for source and empty, exact pins of what building and running need
set -eu
vendor=$1
here=$(dirname "$0")
told=${GUIDECHECK_SETTINGS:-/run/guidecheck}
# shellcheck disable=SC1091
. "$told/settings"
UV_CACHE_DIR=$(mktemp -d)
export UV_CACHE_DIR
python=$(command -v python3)

install() {
    "$here/uv" pip install --python "$python" --break-system-packages "$@"
}

printf '%s\n' "$EXTRA" > "$told/extra.txt"
case $METHOD in
image)
    [ -z "$EXTRA" ] || install --only-binary=:all: --requirements "$told/extra.txt"
    ;;
wheel)
    [ "$vendor" = rocm ] || export UV_TORCH_BACKEND=cpu
    install --only-binary=:all: --overrides "$told/extra.txt" --requirements "$told/extra.txt" "vllm==$RELEASE"
    ;;
source | empty)
    if [ -n "$TORCH" ]; then
        printf '%s\n' "$TORCH" | install --only-binary=:all: --torch-backend=cpu --requirements -
    fi
    # shellcheck disable=SC2086
    install --no-deps $BUILD_FLAGS --requirements "$told/requirements.txt"
    device=empty
    if [ "$METHOD" = source ]; then
        device=$vendor
        if [ "$vendor" = rocm ] && [ -d /opt/rocm/share/amd_smi ]; then
            install /opt/rocm/share/amd_smi # vLLM finds AMD GPUs through it
        elif [ "$vendor" = cpu ] && [ ! -e /usr/include/numa.h ]; then
            apt-get update && apt-get install -y --no-install-recommends libnuma-dev
        fi
    fi
    # Without isolation, so that it is built against the torch that it will run with.
    VLLM_TARGET_DEVICE=$device SETUPTOOLS_SCM_PRETEND_VERSION=$RELEASE \
        install --no-deps --no-build-isolation --no-binary=vllm "$SOURCE"
    ;;
*)
    echo "unknown METHOD: $METHOD" >&2
    exit 2
    ;;
esac
rm -rf "$UV_CACHE_DIR"
"$python" "$here/vendor_facts.py" "$vendor" "$METHOD" "$RELEASE"
