#!/bin/bash
# Keep the run itself off the login node. This small job submits the workers' jobs:
#
#     sbatch scheduler.sbatch study.toml --cluster slurm.toml
#
# At its time limit it saves and stops its workers. Submit it again to resume.
#SBATCH --job-name=ampsweep-run
#SBATCH --time=2-00:00:00
#SBATCH --mem=4G
#SBATCH --signal=B:TERM@60

exec ampsweep run "$@"
