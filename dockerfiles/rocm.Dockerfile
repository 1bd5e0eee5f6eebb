# The installer for a ROCm cell. The base is vLLM's own image where one is published, and ROCm's PyTorch before that:
# matrix/runners/vendors.toml lists them. As in cuda.Dockerfile, the install is the command, so no credential is kept.
ARG BASE_IMAGE=vllm/vllm-openai-rocm:v0.36.0
FROM ${BASE_IMAGE}
USER root
COPY uv install-vendor.sh vendor_facts.py /opt/guidecheck/
# The base's PATH stays, since it is what finds the base's own Python and ROCm.
ENTRYPOINT []
CMD ["sh", "/opt/guidecheck/install-vendor.sh", "rocm"]
