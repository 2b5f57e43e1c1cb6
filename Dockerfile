FROM python:3.11.16-slim-bookworm AS base

FROM base AS build
COPY . /source
RUN python -m venv /opt/logpipe \
    && /opt/logpipe/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM base
# A new volume takes the owner and mode of the folder that it is mounted on.
RUN groupadd --gid 10001 logpipe \
    && useradd --uid 10001 --gid logpipe --home-dir /var/lib/logpipe --no-create-home logpipe \
    && install -d -o logpipe -g logpipe -m 700 /var/lib/logpipe /keys/agent /keys/correlate \
    && mkdir /opt/stack
COPY --from=build /opt/logpipe /opt/logpipe
COPY --chmod=755 deploy/stack/logpipe deploy/stack/credentials.py /opt/stack/
ENV PATH=/opt/stack:/opt/logpipe/bin:$PATH LOGPIPE_DATA_DIR=/var/lib/logpipe
USER 10001:10001
CMD ["logpipe", "--help"]
