#!/usr/bin/env bash
# Usage: [SHARDS=22] [CPUS=4] examples/slurm.sh ARGUMENTS OF SCAN
# Submits a scan as five Slurm jobs, each after the one before. Submit it again to resume after a failure.
# sbatch takes the account, partition and time limit from SBATCH_ACCOUNT, SBATCH_PARTITION and SBATCH_TIMELIMIT.
set -euo pipefail

case ${1:-} in
  shard) exec sweeplake scan "${@:2}" --threads "$SLURM_CPUS_PER_TASK" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" ;;
  store) exec sweeplake scan "${@:2}" --threads "$SLURM_CPUS_PER_TASK" --import-only ;;
  publish) exec sweeplake scan "${@:2}" --threads "$SLURM_CPUS_PER_TASK" ;;
esac

after=()
for stage in import:shard store:store fit:shard score:shard publish:publish; do
  options=(--parsable --job-name "sweeplake-${stage%:*}" --cpus-per-task "${CPUS:-4}" --mem 4G --kill-on-invalid-dep yes)
  [[ $stage == *:shard ]] && options+=(--array "1-${SHARDS:-22}")
  job=$(sbatch "${options[@]}" "${after[@]}" "$0" "${stage#*:}" "$@")
  after=(--dependency "afterok:${job%;*}")
  echo "${stage%:*}: job ${job%;*}"
done
