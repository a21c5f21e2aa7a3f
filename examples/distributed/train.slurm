#!/usr/bin/env bash
# Synchronous training, with one rank on each machine: sbatch train.slurm data.yml
#SBATCH --nodes=8
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=24:00:00
# Two minutes before the limit, training saves and stops. Submit it again to go on.
#SBATCH --signal=TERM@120

srun --mpi=pmi2 --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_ON_NODE" \
  onmt-main train_and_eval --horovod --model_type Transformer --auto_config --config "$@"
