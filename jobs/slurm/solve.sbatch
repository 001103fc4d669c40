#!/bin/bash
# Find the eigenstates with MPI. `mpiscar plan JOB --ranks N` gives memory and time.
# Edit the sizes, then: scripts/with-env sbatch jobs/slurm/solve.sbatch JOB RUN
#SBATCH --job-name=mpiscar-solve
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=1
#SBATCH --mem=32768M
#SBATCH --time=04:00:00
#SBATCH --output=mpiscar-solve-%j.log
#SBATCH --open-mode=append
#SBATCH --export=ALL
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
set -e
job=${1:?give the job file}
run=${2:?give the folder for the run}

# On USR1 the run saves its work and exits 75, and the supervisor calls scontrol requeue.
exec mpiscar supervise "$run" --grace 225 -- \
    mpirun --bind-to none mpiscar diagonalize "$job" --out "$run"
