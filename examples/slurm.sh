#!/bin/sh
# Spreads one campaign over a Slurm job array, and merges the shards once all have ended.
# Usage: slurm.sh SHARDS DIRECTORY ARGUMENTS-OF-EXPLORE...
# All nodes must see DIRECTORY, the program and `dejavm` ($DEJAVM, if that is set) at the same paths.
# Slurm takes its options from SBATCH_PARTITION, SBATCH_TIMELIMIT and the like. Submitting again resumes.
set -eu
dejavm=${DEJAVM:-dejavm}

# A finding is no failure of the job, and the signal before a time limit must reach DejaVM.
search() {
    "$dejavm" "$@" &
    trap : TERM
    status=0
    while kill -0 $! 2>/dev/null; do
        wait $! && status=0 || status=$?
    done
    exit $((status > 1 ? status : 0))
}

case ${1-} in
--shard)
    directory=$2
    shift 2
    search explore --resume --jobs "$SLURM_CPUS_ON_NODE" --out "$directory/$SLURM_ARRAY_TASK_ID" \
        --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" "$@"
    ;;
--merge)
    directory=$2
    set --
    for file in "$directory"/[0-9]*/campaign.json; do
        set -- "$@" "${file%/*}"
    done
    search merge --out "$directory" --report "$directory/report.json" "$@"
    ;;
esac

if [ $# -lt 3 ] || ! [ "$1" -gt 0 ] 2>/dev/null; then
    echo "Usage: $0 SHARDS DIRECTORY [options of explore] -- PROGRAM [args] | SCRIPT.lua [args]" >&2
    exit 2
fi
shards=$1 directory=$2
shift 2
mkdir -p -- "$directory"
array=$(sbatch --parsable --job-name dejavm --array "1-$shards" --requeue --open-mode append \
    --output "$directory/shard-%a.log" "$0" --shard "$directory" "$@")
merge=$(sbatch --parsable --job-name dejavm-merge --dependency "afterany:${array%;*}" \
    --output "$directory/summary.txt" "$0" --merge "$directory")
echo "Job ${array%;*} searches, and job ${merge%;*} will write $directory/summary.txt and report.html."
