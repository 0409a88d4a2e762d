# Any image with Python 3.11 or later and coreutils.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
# Dependencies first, so that a change to the code does not fetch them again.
COPY requirements/runtime.txt ./
RUN python -m venv /opt/berth \
    && /opt/berth/bin/pip install --only-binary :all: --no-deps -r runtime.txt
COPY pyproject.toml README.md LICENSE ./
COPY scheduler scheduler
RUN /opt/berth/bin/pip install --no-deps . && /opt/berth/bin/pip check

FROM ${BASE}
LABEL org.opencontainers.image.title="Berth" \
      org.opencontainers.image.description="A second scheduler for Kubernetes" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/berth /opt/berth
# NumPy would otherwise start an idle BLAS thread for each of the node's cores.
ENV PATH=/opt/berth/bin:$PATH PYTHONUNBUFFERED=1 OPENBLAS_NUM_THREADS=1
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 10251
ENTRYPOINT ["berth"]
CMD ["run"]
