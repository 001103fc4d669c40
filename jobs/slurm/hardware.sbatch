#!/bin/bash
# Follow a hardware campaign to its end, sending what is due. The node must be able to reach IBM.
# Edit the sizes, then: scripts/with-env sbatch jobs/slurm/hardware.sbatch JOB RUN
#SBATCH --job-name=mpiscar-hardware
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=4096M
#SBATCH --time=24:00:00
#SBATCH --output=mpiscar-hardware-%j.log
#SBATCH --open-mode=append
#SBATCH --export=ALL
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
set -e
job=${1:?give the job file}
run=${2:?give the folder for the run}

# On USR1 the run saves its work and exits 75, and the supervisor calls scontrol requeue.
exec mpiscar supervise "$run" --grace 225 --idle-requeues 14 -- \
    mpiscar hardware collect --wait "$job" --out "$run"
