#!/usr/bin/env bash
# run.sh FOLDER TARGET SECONDS: runs FOLDER/fuzz on one target, and prints how far it got. Its corpus
# grows in FOLDER/corpus, and an input that fails is left in FOLDER/found.
set -euo pipefail
folder=$(realpath "$1") target=$2 seconds=$3
FUZZ_RECORDINGS=$(realpath "${FUZZ_RECORDINGS:-tests/fuzz/recordings}")
export FUZZ_RECORDINGS

# In memory where possible, since finalizing waits for the disk.
scratch=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$folder/corpus/$target" "$folder/found/$target"
cd "$scratch"

log=$folder/$target.log
if ! FUZZ_TARGET=$target TMPDIR=$scratch HOME=$scratch DEBUGINFOD_URLS='' \
    UBSAN_OPTIONS=print_stacktrace=1 "$folder/fuzz" -max_total_time="$seconds" -timeout=20 \
    -max_len=32768 -rss_limit_mb=2048 -artifact_prefix="$folder/found/$target/" \
    "$folder/corpus/$target" "$folder/seeds/$target" >"$log" 2>&1; then
    grep -v '^#[0-9]' "$log" | tail -n 60
    exit 1
fi
echo "$target: $(grep -o 'cov: [0-9]*' "$log" | tail -n 1), $(tail -n 1 "$log")"
