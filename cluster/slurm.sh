#!/usr/bin/env bash
# Usage: sbatch [SLURM OPTIONS] cluster/slurm.sh ARGUMENTS OF hpo run
# Starts Ray on the job's nodes and runs one experiment there. Activate the environment first.
#SBATCH --job-name=hpo
#SBATCH --nodes=2
#SBATCH --time=04:00:00
# Whole nodes, because Ray takes fixed ports.
#SBATCH --exclusive
#SBATCH --mem=0
# The job outlives a failed worker node, and a requeued job continues from its results.
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# A mistake in the experiment should not wait for Ray.
hpo run "$@" --dry-run >/dev/null

# The job's own token reaches the nodes in the environment, never in a file or a command line.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# Short, because it holds sockets. Each node makes it private, as Ray opens its logs to everyone.
RAY_TMPDIR=$(mktemp -d /tmp/ray-XXXXXXXX)
export RAY_TMPDIR
head=$(getent ahostsv4 "$SLURMD_NODENAME" | awk 'NR == 1 {print $1}')

# Only this job's processes: `ray stop` would end every Ray of yours on the node.
trap 'echo "Stopping Ray."; jobs -p | xargs -r kill 2>/dev/null || true; wait' EXIT

wait_for_nodes() {
  timeout 300 python - "$head:6379" "$1" <<'PYTHON' || { echo "Ray did not start." >&2 && exit 1; }
import sys, time, ray
ray.init(sys.argv[1], logging_level="ERROR")
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]):
    time.sleep(1)
PYTHON
}

# One core of the first node is the driver's.
ray start --block --head --node-ip-address="$head" --port=6379 --include-dashboard=false \
  --num-cpus=$((SLURM_CPUS_ON_NODE - 1)) >/dev/null &
wait_for_nodes 1

if ((others = SLURM_JOB_NUM_NODES - 1)); then
  # shellcheck disable=SC2016  # each node fills in its own count
  srun --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" --whole --export=ALL \
    --no-kill --kill-on-bad-exit=0 --wait=0 --cpu-bind=none \
    bash -c 'mkdir -p "$RAY_TMPDIR" && chmod 700 "$RAY_TMPDIR" &&
      exec ray start --block --address="$0" --num-cpus="$SLURM_CPUS_ON_NODE"' "$head:6379" \
    >/dev/null &
  # The driver looks for GPUs once, as it starts.
  wait_for_nodes "$SLURM_JOB_NUM_NODES"
fi

hpo run "$@" --address "$head:6379"
