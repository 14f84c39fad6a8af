#!/usr/bin/env bash
# Runs a command as a Slurm job array, and merges its shards when all are done.
#
# Usage: examples/slurm.sh SHARDS OUT COMMAND...
#   examples/slurm.sh 20 results/bach reproduce bach --full
#
# Every node needs `slackline` on its PATH, and this folder. Set sbatch's options through its
# environment, such as SBATCH_PARTITION and SBATCH_TIMELIMIT. A shard that was cut short resumes when
# the script is run again.
set -euo pipefail

if (($# < 3)); then
  sed -n '2,9s/^# \{0,1\}//p' "$0" >&2
  exit 2
fi
shards=$1 out=$2
shift 2
mkdir -p "$out/shards"

array=$(
  sbatch --parsable --job-name=slackline --array="1-$shards" --cpus-per-task="${CPUS:-1}" \
    --output="$out/shards/%a.log" /dev/stdin "$shards" "$out" "$@" <<'JOB'
#!/usr/bin/env bash
exec slackline "${@:3}" --threads "$SLURM_CPUS_PER_TASK" \
  --shard "$SLURM_ARRAY_TASK_ID/$1" --out "$2/shards/$SLURM_ARRAY_TASK_ID-of-$1"
JOB
)

# It runs also if a shard has failed, so that its log names the one that is missing.
sbatch --job-name=slackline-merge --dependency="afterany:${array%%;*}" \
  --output="$out/merge.log" /dev/stdin "$shards" "$out" <<'JOB'
#!/usr/bin/env bash
exec slackline merge "$2"/shards/*-of-"$1" --out "$2"
JOB
