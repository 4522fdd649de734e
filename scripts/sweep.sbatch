#!/usr/bin/env bash
# A sweep as a Slurm job array. The arguments are those of `relata continual`, and each job takes its share of the
# combinations. Submit the same again to finish what was cut short.
#
# usage: sbatch --array=1-8 --gpus=1 scripts/sweep.sbatch DATA --config sweep.toml --out runs/sweep
#
#SBATCH --job-name=relata
#SBATCH --output=relata-%A-%a.log
set -euo pipefail

: "${SLURM_ARRAY_TASK_ID:?submit this with sbatch --array=1-N}"
# With gaps in the array, jobs would disagree about their shares.
if ((SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1 != SLURM_ARRAY_TASK_COUNT)); then
    echo "error: the array must have no gaps, as in --array=1-8" >&2
    exit 1
fi
exec "${RELATA:-relata}" continual "$@" --shard "$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))/$SLURM_ARRAY_TASK_COUNT"
