# syntax=docker/dockerfile:1
# Build from the repository's root:  docker build -f deploy/Dockerfile -t weir:0.1.0 .
# That is the gateway alone. `--target cpu` and `--target cuda` add the engine.

FROM python:3.11-slim AS base

FROM base AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
ADD --checksum=sha256:446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d \
    https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken /opt/weir/o200k_base.tiktoken
RUN chmod 644 /opt/weir/o200k_base.tiktoken && python -m venv --without-pip /opt/weir
WORKDIR /opt/source
COPY . .
# Any of aws, azure, google and grpc, with commas between them.
ARG EXTRAS=""
RUN pip --python /opt/weir/bin/python install --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM build AS build-cpu
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip --python /opt/weir/bin/python install --constraint constraints.txt --no-deps --index-url "$TORCH_INDEX" torch \
    && pip --python /opt/weir/bin/python install --constraint constraints.txt ".[local]"

# torch brings the CUDA libraries and Triton. Only the driver comes from the host. PyPI's torch is built for CUDA 13,
# which needs driver 580 or later. For an older one: --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cu126
FROM build AS build-cuda
ARG TORCH_INDEX=https://pypi.org/simple
RUN pip --python /opt/weir/bin/python install --constraint constraints.txt --index-url "$TORCH_INDEX" torch \
    && pip --python /opt/weir/bin/python install --constraint constraints.txt ".[local]"

FROM base AS runtime
RUN useradd --uid 65532 --user-group --no-create-home --home-dir /var/lib/weir --shell /usr/sbin/nologin weir \
    && install -d -o 65532 -g 65532 /var/lib/weir
ENV PATH=/opt/weir/bin:$PATH \
    HOME=/var/lib/weir \
    WEIR_LISTEN=0.0.0.0:8080 \
    WEIR_ADMIN_LISTEN=0.0.0.0:9090 \
    WEIR_TOKENIZER=/opt/weir/o200k_base.tiktoken
EXPOSE 8080 9090
HEALTHCHECK --interval=15s --timeout=5s CMD ["weir", "probe", "http://127.0.0.1:9090/readyz"]
ENTRYPOINT ["weir"]
CMD ["serve"]

# The CPU kernel and Triton's launchers are compiled at the first start. They and the models are kept in $HOME.
FROM runtime AS engine-runtime
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -r /var/lib/apt/lists
# torch looks up the user's name, which otherwise fails under a user id that the image does not know.
ENV USER=weir
HEALTHCHECK --interval=15s --timeout=5s --start-period=30m CMD ["weir", "probe", "http://127.0.0.1:9090/readyz"]

FROM engine-runtime AS cpu
COPY --from=build-cpu /opt/weir /opt/weir
USER 65532:65532

FROM engine-runtime AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY --from=build-cuda /opt/weir /opt/weir
USER 65532:65532

FROM runtime AS gateway
COPY --from=build /opt/weir /opt/weir
USER 65532:65532
