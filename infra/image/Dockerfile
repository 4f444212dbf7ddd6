# One image for every role, since Ray needs the same versions on all nodes. From the repository's root:
#   docker build -f infra/image/Dockerfile -t crawlmill .
#   docker build -f infra/image/Dockerfile -t crawlmill:train --build-arg EXTRAS=train .
ARG BASE=docker.io/library/python:3.11-slim-bookworm
FROM ${BASE}

ARG EXTRAS=""
# torch.compile calls a compiler while it runs.
RUN case ",$EXTRAS," in *,train,*) \
        apt-get update && apt-get install --yes --no-install-recommends g++ && rm -rf /var/lib/apt/lists/* ;; \
    esac
RUN groupadd --gid 10001 crawlmill && useradd --uid 10001 --gid 10001 --create-home crawlmill \
    && install --directory --owner crawlmill --group crawlmill /models /scratch /runs

COPY . /usr/src/crawlmill
RUN python -m pip install --no-cache-dir --constraint /usr/src/crawlmill/constraints.txt \
        "/usr/src/crawlmill${EXTRAS:+[$EXTRAS]}" \
    && rm -rf /usr/src/crawlmill
COPY --chmod=755 infra/image/with-raylet /usr/local/bin/

# numba reads a cache only from a folder that it may write to, which site-packages is not.
ENV HOME=/home/crawlmill \
    NUMBA_CACHE_DIR=/home/crawlmill/kernels \
    CRAWLMILL_MODELS=/models \
    TMPDIR=/scratch \
    PYTHONUNBUFFERED=1
# `ray start` and `prefect server start` run without crawlmill, which would turn these off itself.
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false \
    DO_NOT_TRACK=1

USER 10001:10001
WORKDIR /home/crawlmill
# Ray asks cloud metadata addresses who hosts it unless this file is in its HOME.
RUN echo '{}' > ray_bootstrap_config.yaml && python -m pipeline.sample.rehearse

CMD ["crawlmill", "--help"]
