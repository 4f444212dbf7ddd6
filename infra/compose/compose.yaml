# The whole service on one machine. Secrets come from .env beside this file: see docs/deploying.md.
name: crawlmill

x-node: &node
  image: crawlmill
  pull_policy: never  # a public image of this name would not be ours
  init: true
  restart: unless-stopped
  shm_size: 512m  # Ray's object store

x-ray: &ray
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it in .env}

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${STORAGE_ACCESS_KEY:?set it in .env}
  AWS_SECRET_ACCESS_KEY: ${STORAGE_SECRET_KEY:?set it in .env}

x-storage: &storage
  <<: *keys
  AWS_ENDPOINT_URL: http://storage:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  # A name with no value is passed on only if .env or the shell sets it.
  CRAWLMILL_MIRROR_ACCESS_KEY_ID:
  CRAWLMILL_MIRROR_SECRET_ACCESS_KEY:
  CRAWLMILL_MIRROR_SESSION_TOKEN:
  CRAWLMILL_MIRROR_ENDPOINT_URL:
  CRAWLMILL_MIRROR_REGION:

services:
  crawlmill:
    <<: *node
    command: [with-raylet, crawlmill, serve, /etc/crawlmill/service.yaml]
    environment:
      <<: [*ray, *storage]
      RAY_ADDRESS: ray-head:6379
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: crawlmill:${PREFECT_PASSWORD:?set it in .env}
      CRAWLMILL_DASHBOARD_TOKEN: ${CRAWLMILL_DASHBOARD_TOKEN:?set it in .env}
      CRAWLMILL_WEBHOOK:
    volumes:
      - ./service.yaml:/etc/crawlmill/service.yaml:ro
      - models:/models
    ports: ["127.0.0.1:8787:8787"]
    stop_grace_period: 45s
    depends_on:
      prefect: {condition: service_healthy}
      ray-head: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  ray-head:
    <<: *node
    build:
      context: ../..
      dockerfile: infra/image/Dockerfile
      args: {EXTRAS: "${EXTRAS:-}"}
    command: >-
      ray start --head --port 6379 --num-cpus 0 --object-store-memory 268435456 --include-dashboard false --block
    environment: *ray
    healthcheck:
      test: [CMD, ray, health-check, --address, "127.0.0.1:6379"]
      interval: 30s
      timeout: 20s
      start_period: 2m

  ray-worker:
    <<: *node
    command: ray start --address ray-head:6379 --num-cpus ${WORKER_CPUS:-2} --object-store-memory 268435456 --block
    environment:
      <<: [*ray, *storage]
      OMP_NUM_THREADS: "1"  # every core already has a task
      OPENBLAS_NUM_THREADS: "1"
      RAYON_NUM_THREADS: "1"
    scale: ${WORKERS:-1}
    depends_on:
      ray-head: {condition: service_healthy}

  prefect:
    <<: *node
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?set it in .env}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: crawlmill:${PREFECT_PASSWORD:?set it in .env}
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /scratch/ui  # it copies the UI at start, by default into site-packages
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 30s
      timeout: 10s
      start_period: 3m
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: docker.io/library/postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that creates the database on the first start listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 10s
      start_period: 1m

  storage:
    image: docker.io/chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway asks for keys, so the other parts stay on the container's loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -volume.max=0 -master.volumeSizeLimitMB=1024 -master.volumePreallocate=false
      -master.telemetry=false -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
    environment: *keys
    volumes: ["storage:/data"]
    ports: ["127.0.0.1:8333:8333"]
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 10s
      start_period: 2m

  bucket:
    <<: *node
    restart: "no"
    command:
      - python
      - -c
      - |
        import os, pyarrow.fs
        store = pyarrow.fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], allow_bucket_creation=True)
        store.create_dir("crawlmill")
    environment: *storage
    depends_on:
      storage: {condition: service_healthy}

volumes:
  models:
  postgres:
  storage:
