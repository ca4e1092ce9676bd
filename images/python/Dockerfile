# The `python` sandbox. The build context is the repository's root, and the operator sets the pod's command.
ARG BASE=debian:bookworm-slim

FROM ${BASE}
COPY guest/sandlot_guest/runtime/debian-packages.txt /tmp/debian-packages.txt
# Imports take twice as long in gVisor without .pyc files, and a sandbox cannot write any to its read-only root.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        $(sed 's/#.*//' /tmp/debian-packages.txt) \
    && apt-get clean && rm -rf /var/lib/apt/lists/* /tmp/debian-packages.txt \
    && ln -s python3 /usr/bin/python \
    && python3 -m compileall -q "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && groupadd --gid 1000 sandbox \
    && useradd --uid 1000 --gid 1000 --no-create-home --home-dir /workspace --shell /bin/bash sandbox \
    && install -d -o sandbox -g sandbox /workspace
WORKDIR /workspace
COPY guest/sandlot_guest /opt/sandlot/sandlot_guest
RUN python3 -m compileall -q --invalidation-mode unchecked-hash /opt/sandlot && chmod -R a+rX /opt/sandlot
USER 1000:1000
