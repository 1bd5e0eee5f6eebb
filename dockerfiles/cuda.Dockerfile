# The installer for a CUDA cell. vLLM's wheel and torch's bring their own CUDA libraries, so any glibc base will do.
#
# The install is this image's command rather than a RUN step: guidecheck runs it with the user's index settings in
# a volume and commits the result, so no credential reaches a layer or the image's history.
ARG BASE_IMAGE=python:3.11-bookworm
FROM ${BASE_IMAGE}
USER root
COPY uv install.sh /opt/guidecheck/
ENV PATH=/opt/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
ENTRYPOINT []
CMD ["sh", "/opt/guidecheck/install.sh"]
