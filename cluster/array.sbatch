#!/bin/bash
# For sites that allow no long-lived scheduler. Each task runs one shard into a store of its own:
#
#     sbatch --array=1-20 array.sbatch study.toml 20
#     ampsweep merge study.shard-*-of-20.zarr -o study.zarr
#
# Submitting a task again resumes its shard.
#SBATCH --job-name=ampsweep-shard
#SBATCH --time=04:00:00
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --signal=B:TERM@60

exec ampsweep run "$1" --shard "$SLURM_ARRAY_TASK_ID/$2" --workers "$SLURM_CPUS_PER_TASK" "${@:3}"
