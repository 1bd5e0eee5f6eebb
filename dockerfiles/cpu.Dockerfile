# The installer for a CPU cell. The base is vLLM's own image where one is published, and Python's before that:
# matrix/runners/vendors.toml lists them. As in cuda.Dockerfile, the install is the command, so no credential is kept.
ARG BASE_IMAGE=vllm/vllm-openai-cpu:v0.36.0-x86_64
FROM ${BASE_IMAGE}
USER root
COPY uv install-vendor.sh vendor_facts.py /opt/guidecheck/
# The base's PATH stays, since it is what finds the base's own Python.
ENTRYPOINT []
CMD ["sh", "/opt/guidecheck/install-vendor.sh", "cpu"]
