#!/bin/bash
# A task for each point of a sweep: set --array. Then `mpiscar run JOB` joins the tables.
# Edit the sizes, then: scripts/with-env sbatch jobs/slurm/sweep.sbatch JOB RUN
#SBATCH --job-name=mpiscar-sweep
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=1
#SBATCH --mem=8192M
#SBATCH --time=01:00:00
#SBATCH --array=0-9
#SBATCH --output=mpiscar-sweep-%A_%a.log
#SBATCH --open-mode=append
#SBATCH --export=ALL
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
set -e
job=${1:?give the job file}
run=${2:?give the folder for the run}

# On USR1 the run saves its work and exits 75, and the supervisor calls scontrol requeue.
exec mpiscar supervise "$run" --grace 225 -- \
    mpirun --bind-to none mpiscar run "$job" --out "$run" --point "$SLURM_ARRAY_TASK_ID"
