#!/bin/sh
# One shard for each task of a Slurm job array. Submit it from a folder that every node shares:
#
#   sbatch --wait --array=0-7 slurm.sh 8 run oom-retry-loop --seeds 10000
#   sim merge shard-*.json
#
# The number of shards is an argument, and not the size of the array, so that one task can be run
# again by itself with --array=3.
#
#SBATCH --job-name=sim
#SBATCH --output=shard-%a.log
#SBATCH --requeue
set -eu

shards=$1
shift
exec sim "$@" \
  --shard "$SLURM_ARRAY_TASK_ID/$shards" \
  --jobs "${SLURM_CPUS_PER_TASK:-1}" \
  --out "shard-$SLURM_ARRAY_TASK_ID.json"
