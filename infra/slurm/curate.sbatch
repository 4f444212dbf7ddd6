#!/usr/bin/env bash
# Starts Ray over the allocation, and passes its arguments to `crawlmill run`:
#   sbatch --nodes 16 infra/slurm/curate.sbatch latest --limit 1000 --out s3://bucket/web
# Submit it with crawlmill's environment active, at a path that every node has.
#SBATCH --job-name=crawlmill
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --no-kill
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@120
set -euo pipefail
: "${SLURM_JOB_NUM_NODES:?submit this with sbatch}" "${1:?give the arguments of crawlmill run}"

port=${RAY_PORT:-6379}
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
RAY_ADDRESS=$(hostname):$port
export RAY_ADDRESS RAY_AUTH_TOKEN RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
export RAY_TMPDIR=/tmp  # for its sockets, whose paths a site's long TMPDIR would make too long
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 RAYON_NUM_THREADS=1  # every core already has a task
export SLURM_EXPORT_ENV=ALL  # or `sbatch --export=...` would keep all of these from the workers
node=(--object-store-memory 268435456 --block)

# Ray asks cloud metadata addresses who hosts it unless this file is in the head's HOME.
private_home=$(mktemp -d)
echo '{}' > "$private_home/ray_bootstrap_config.yaml"
trap 'jobs -p | xargs -r kill 2> /dev/null || true; wait; rm -rf "$private_home"' EXIT

# The head shares this node with the driver, which needs a raylet beside it.
env HOME="$private_home" CRAWLMILL_USER_HOME="$HOME" ray start --head --port "$port" \
    --num-cpus "$((SLURM_CPUS_ON_NODE > 2 ? SLURM_CPUS_ON_NODE - 2 : 1))" --include-dashboard false "${node[@]}" &

await_nodes() {
    timeout "${RAY_START_SECONDS:-600}" python - "$1" <<'PYTHON' && return
import sys, time, ray

ray.init(logging_level="ERROR")
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(1)
PYTHON
    echo "Ray did not reach $1 nodes. Can each reach $RAY_ADDRESS, and find ray on its PATH?" >&2
    exit 1
}

await_nodes 1
if ((SLURM_JOB_NUM_NODES > 1)); then
    others=$((SLURM_JOB_NUM_NODES - 1))
    # A lost worker must cost only its tasks, and not the other workers.
    srun --nodes "$others" --ntasks "$others" --exclude "$SLURMD_NODENAME" --whole --cpu-bind none \
        --kill-on-bad-exit=0 --wait=0 --no-kill ray start --address "$RAY_ADDRESS" "${node[@]}" &
    await_nodes "$SLURM_JOB_NUM_NODES"
fi

crawlmill run --yes "$@" &
run=$!
trap 'kill "$run"; wait "$run"' TERM  # before the time limit, so that the run gives up its lease
wait "$run"
