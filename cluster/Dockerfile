# From the top of the repository: docker build -f cluster/Dockerfile -t swarm-hpo .
FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore \
    MLFLOW_DISABLE_TELEMETRY=true RAY_USAGE_STATS_ENABLED=0
# Ray's launcher mounts the token with the host's owner, which is 1000 on most cloud images.
RUN useradd --create-home --uid 1000 hpo \
    && install -d -o hpo -g hpo /srv/hpo /home/hpo/.ray
COPY constraints.txt /src/
WORKDIR /srv/hpo


# The tracking server of servers/compose.yaml.
FROM base AS mlflow
RUN pip install --constraint /src/constraints.txt 'mlflow[auth]' 'psycopg[binary]'
USER 1000


# Every Ray node.
FROM base AS node
# LightGBM needs libgomp, KubeRay's probes need wget, and Ray's launcher needs the rest.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 wget openssh-client procps rsync \
    && rm -rf /var/lib/apt/lists/*
# PyPI's PyTorch brings CUDA. Without GPUs, https://download.pytorch.org/whl/cpu is far smaller.
ARG TORCH_INDEX=https://pypi.org/simple
RUN pip install --constraint /src/constraints.txt --extra-index-url "$TORCH_INDEX" torch
COPY . /src
# The autoscaler on AWS needs boto3.
RUN pip install --constraint /src/constraints.txt '/src[cluster,postgres,tables]' boto3
# The launcher reads HOME from the image.
ENV HOME=/home/hpo
USER 1000
CMD ["hpo", "--help"]
