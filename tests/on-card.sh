#!/bin/sh
# on-card.sh SIM_FOLDER COMMAND...: runs a test on the simulated card, or with WICK_TEST_REAL_GPU=1 on the real one.
sim=$1
shift
if [ -z "${WICK_TEST_REAL_GPU:-}" ]; then
    unset CUDA_VISIBLE_DEVICES
    export LD_LIBRARY_PATH="$sim${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" WICK_CUDA_ROOT="$sim"
fi
exec "$@"
