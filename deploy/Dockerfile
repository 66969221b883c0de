# Build from the repository's root: docker build -f deploy/Dockerfile -t cortimap .
FROM python:3.11-slim-bookworm
ARG EXTRAS=camera,dicom,spectra

# What XIMEA's libraries need. Those are mounted, as in compose.yaml, because their licence is XIMEA's.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl libusb-1.0-0 libraw1394-11 libtiff6 libgomp1 \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=type=bind,target=/source,rw \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[$EXTRAS]"
RUN useradd --uid 10001 --groups plugdev --create-home --home-dir /var/lib/cortimap cortimap

USER 10001
WORKDIR /var/lib/cortimap
VOLUME /var/lib/cortimap
ENV NUMBA_CACHE_DIR=/var/lib/cortimap/.cache/numba CORTIMAP_DATA=/var/lib/cortimap
ENV PYTHONPATH=/opt/XIMEA/python
# The first start compiles the kernels.
HEALTHCHECK --start-period=120s --interval=10s \
    CMD curl --fail --silent http://localhost:8000/healthz || curl --fail --silent --insecure https://localhost:8000/healthz
ENTRYPOINT ["cortimap"]
CMD ["serve", "--config", "/etc/cortimap/cortimap.toml"]
