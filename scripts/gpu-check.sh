#!/usr/bin/env bash
# Runs every test and measurement that needs a real GPU, and writes one report. A part that fails or runs out of time
# does not stop the rest, but fails the whole. `./run gpu-check` builds first.
#   gpu-check.sh BUILD_FOLDER REPORT [START]     START: when the 8 minutes began, in seconds since 1970
# shellcheck disable=SC2317 # the parts are called by name
set -uo pipefail

root=$(realpath "$(dirname "$0")/..")
build=$(realpath "${1:?usage: gpu-check.sh BUILD_FOLDER REPORT [START]}")
report=${2:?usage: gpu-check.sh BUILD_FOLDER REPORT [START]}
deadline=$((${3:-$EPOCHSECONDS} + 465))
scratch=$(mktemp -d)
jobs=$(($(nproc) < 8 ? $(nproc) : 8))
export root build scratch jobs PATH=$build/bin:$PATH WICK_DEVICE=gpu

# ---- The parts ---------------------------------------------------------------------------------------------------

machine() {
    date -u
    wick --version
    git -C "$root" log -1 --format='commit %h %s' 2>/dev/null
    nvidia-smi --query-gpu=name,driver_version,memory.total,memory.used --format=csv
}

conformance() {
    printf '%s\0' "$root"/tests/conformance/*/* | xargs -0 -n 6 -P "$jobs" wick check --kernels "$1" |
        awk '/^ok/ { passed++; next } { print } END { print passed + 0 " of " NR " cases pass" }'
}

pool_bytes() { grep -o '"pool_bytes": *[0-9]*'; }

# Explaining first also caches cuDNN's plans, whose vetting would count in the pool's peak.
step_times() {
    local kernels=$1 workload model planned timed status=0
    for workload in "${@:2}"; do
        model=$root/bench/models/${workload%:*}.json
        planned=$(wick explain --json --kernels "$kernels" --batch-size "${workload#*:}" "$model" | pool_bytes)
        timed=$(wick bench --json --kernels "$kernels" "$model:${workload#*:}") || status=1
        echo "$timed"
        [ "$planned" = "$(pool_bytes <<<"$timed")" ] || { echo "but wick explain gave $planned" && status=1; }
    done
    return "$status"
}

card_memory() { nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits | awk '{ sum += $1 } END { print sum + 0 }'; }

# Runs a command, and prints its time and the card memory that it held. In a container nvidia-smi may not list the
# process, so the rise in the whole card's use is given too.
measured() {
    local before started pid used process=0 card=0 status
    before=$(card_memory)
    started=${EPOCHREALTIME/[.,]/}
    { "$@"; echo "$? ${EPOCHREALTIME/[.,]/}" >"$scratch/ended"; } &
    pid=$!
    while kill -0 "$pid" 2>/dev/null; do
        used=$(nvidia-smi --query-compute-apps=process_name,used_memory --format=csv,noheader,nounits |
            awk -F', ' '$1 ~ /(^|\/)wick[^\/]*$/ && $2 + 0 > most { most = $2 } END { print most + 0 }')
        process=$((used > process ? used : process))
        used=$(($(card_memory) - before))
        card=$((used > card ? used : card))
        sleep 0.05
    done
    read -r status ended <"$scratch/ended"
    ((process)) || process="no figure in"
    echo "$1: $(((ended - started) / 1000)) ms; nvidia-smi gave $process MiB for the process, and the card's use rose by $card MiB"
    return "$status"
}

# both_examples [WRAPPER...]
both_examples() {
    local example status=0
    for example in wick-denoise wick-lstm; do
        "$@" "$example" --json --out "$scratch/$example" || status=1
    done
    return "$status"
}

step_memory() {
    local model status=0
    for model in denoise tickets; do measured wick bench "$root/bench/models/$model.json:32" || status=1; done
    return "$status"
}

eight_at_once() {
    local examples=(wick-denoise wick-lstm) pids=() i status=0
    for i in {0..7}; do
        ${examples[i % 2]} --json --epochs 3 --seed "$i" --out "$scratch/$i" >"$scratch/$i.log" 2>&1 &
        pids+=($!)
    done
    for i in {0..7}; do
        if wait "${pids[i]}"; then
            echo "${examples[i % 2]}: $(grep '"epoch"' "$scratch/$i.log" | tail -n 1)"
        else
            status=1
            sed "s/^/training $i failed: /" "$scratch/$i.log"
        fi
    done
    return "$status"
}

launch() { mpirun --allow-run-as-root --oversubscribe --bind-to none "$@"; }

# together PROCESSES CARRIER: the cases whose steps exchange the most, a step's time, and the denoiser. Each must say
# that it uses that carrier, and must have recorded its steps if that is NCCL.
together() {
    local cases=("$root"/tests/conformance/{core/{denoise,tickets},wide/{batch_norm_*,clip_norm_sgd,inception_block}})
    {
        launch -n "$1" wick check "${cases[@]}" &&
            launch -n "$1" wick bench --json "$root"/bench/models/{denoise.json:32,mlp.json:128} &&
            launch -n "$1" wick-denoise --json --epochs 1 --batch-size 256 --out "$scratch/together"
    } 2>&1 | tee "$scratch/together.log" &&
        grep -q "through $2" "$scratch/together.log" && ! grep -q "could not be recorded" "$scratch/together.log"
}

nccl_with_one_process() { WICK_MPI=always together 1 NCCL; }
two_on_one_card() { WICK_DEVICE=gpu:0 together 2 "MPI, as some share a card"; }

two_cards() {
    if (($(nvidia-smi -L | wc -l) < 2)); then echo "skipped: there is only one card"; else together 2 NCCL; fi
}

gpu_tests() {
    WICK_TEST_REAL_GPU=1 env -u WICK_DEVICE \
        ctest --test-dir "$build" --label-regex gpu --no-tests=error --parallel "$jobs" --output-on-failure
}

# ---- The report --------------------------------------------------------------------------------------------------

export -f machine conformance pool_bytes step_times card_memory measured both_examples step_memory eight_at_once gpu_tests
export -f launch together nccl_with_one_process two_on_one_card two_cards
verdicts=()
failures=0

# part TITLE MOST_SECONDS COMMAND...: `timeout` ends all that the part started.
part() {
    local left=$((deadline - EPOCHSECONDS)) started=$EPOCHSECONDS status=124 verdict
    printf '\n== %s\n' "$1"
    if ((left > 0)); then
        timeout --kill-after 5 $((left < $2 ? left : $2)) bash -o pipefail -c '"$@"' part "${@:3}" </dev/null 2>&1 &
        wait $!
        status=$?
    fi
    case $status in
        0) verdict=ok ;;
        124) verdict="OUT OF TIME" ;;
        *) verdict=FAILED ;;
    esac
    failures=$((failures + (status != 0)))
    verdicts+=("$(printf '%-12s %4d s  %s' "$verdict" $((EPOCHSECONDS - started)) "$1")")
}

all_parts() {
    trap 'kill $! 2>/dev/null; exit 130' INT TERM
    part "the machine" 15 machine
    part "wick doctor" 40 wick doctor
    for kernels in auto vendor plain; do part "wick check --kernels $kernels" 75 conformance $kernels; done
    part "wick bench" 120 step_times auto \
        denoise:32 denoise:1024 tickets:32 tickets:1024 mlp:128 convnet:128 wide_autoencoder:64 wide_lstm:128
    part "wick bench --kernels vendor" 40 step_times vendor denoise:32 tickets:32
    part "the memory of a process that trains" 30 step_memory
    part "both examples, with their time and memory" 60 both_examples measured
    part "both examples, with all but 1 GiB of the card taken" 60 both_examples fill-card 1024
    part "eight trainings on one card" 75 eight_at_once
    part "NCCL with one process, inside the recorded step" 60 nccl_with_one_process
    part "two processes that share a card" 60 two_on_one_card
    part "two processes on two cards" 60 two_cards
    part "the tests labelled gpu" 465 gpu_tests

    printf '\n== Summary\n'
    printf '%s\n' "${verdicts[@]}"
    ((failures == 0))
}

trap 'rm -rf "$scratch"' EXIT
: >"$report" || exit
all_parts | tee "$report"
status=$?
echo "gpu-check: the report is $report" >&2
exit $status
