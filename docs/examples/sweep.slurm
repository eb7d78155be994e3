#!/bin/bash
# A sweep on a Slurm cluster: sbatch sweep.slurm CONFIG
# Every node needs the same hode, installed with the extra `cluster`.
#SBATCH --ntasks=32
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail

address="tcp://$(hostname):$((20000 + SLURM_JOB_ID % 10000))"
dask scheduler --host "$address" --no-dashboard &
srun --overlap dask worker "$address" --nthreads 1 --no-dashboard --memory-limit 0 &
trap 'kill $(jobs -p)' EXIT

# A job that is requeued, or submitted again, carries on from the members and cells that it has.
hode sweep-ranges "$1" --scheduler "$address" --jobs 1
