#!/usr/bin/env bash
# Trains on two nodes of four GPUs, over as many time limits as it takes. With bert-jax on PATH:
#   sbatch scripts/slurm_example.sbatch WORKDIR --config pretrain:base --config.data.train=DATA
# All nodes must see WORKDIR and DATA. The tasks of a node share out its GPUs, so
# --ntasks-per-node=1 uses all four too.

#SBATCH --job-name=bert-jax
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append

srun bert-jax train --workdir "${1:?name a workdir that all nodes share}" "${@:2}"
status=$?

# Five minutes before the limit the tasks get SIGTERM, save, and exit with 143. Any other failure
# would only happen again.
if [ "$status" -eq 143 ]; then
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
