# guiderail on top of a vLLM image. Build from the repository's root:
#   docker build -f dockerfiles/guiderail.Dockerfile --build-arg VLLM_TAG=v0.36.0 -t guiderail .
ARG VLLM_IMAGE=vllm/vllm-openai
ARG VLLM_TAG=v0.36.0
FROM ${VLLM_IMAGE}:${VLLM_TAG}

COPY reference /opt/guiderail
# By default numba compiles for the building machine's CPU, and again in each container that runs on another.
ENV NUMBA_CACHE_DIR=/opt/guiderail-cache NUMBA_CPU_NAME=generic
# What the image already has is pinned, so pip can only add to it.
RUN python3 -m pip list --format=freeze | grep -iE '^(lark|llvmlite|numba|numpy|regex)==' > /tmp/pins.txt \
    && python3 -m pip install --no-cache-dir --constraint /tmp/pins.txt /opt/guiderail \
    && rm /tmp/pins.txt \
    && python3 -m guiderail warm \
    && chmod -R a+rwX "${NUMBA_CACHE_DIR}"

EXPOSE 8000
# A container's loopback can't be published, so here it is `docker run -p` that decides who may connect.
ENTRYPOINT ["python3", "-m", "guiderail", "serve", "--host", "0.0.0.0"]
