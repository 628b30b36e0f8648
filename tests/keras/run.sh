#!/bin/sh
# Runs the tests of the exchange with Keras, or tells CTest that they were skipped.
#   run.sh PYTHON
if ! KERAS_BACKEND=jax "$1" -c 'import keras, pytest, safetensors' 2>/dev/null; then
    echo "skipped: $1 needs keras, jax, safetensors and pytest; -DWICK_KERAS_PYTHON names another Python"
    exit 77
fi
exec "$1" -B -m pytest -q "$(dirname "$0")"
