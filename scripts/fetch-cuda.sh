#!/bin/sh
# Fetches a matched set of NVIDIA's own wheels (headers, NVRTC, cuBLAS, cuDNN) into .cuda/ in the checkout, where the
# build looks first. It needs python3 with pip, but no root, and changes nothing outside the checkout.
#
#   scripts/fetch-cuda.sh [12|13]     by default, the newest set that suits the driver and every card
set -eu

home=$(cd "$(dirname "$0")/.." && pwd)/.cuda

say() { printf '%s\n' "$*" >&2; }
stop() {
    say "$*"
    exit 1
}

# Drivers from 525 run CUDA 12, and from 580 CUDA 13, which has dropped the cards before compute capability 7.5.
suitable_major() {
    cards=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null) || cards=
    printf '%s\n' "$cards" | awk -F '[.,] *' '
        BEGIN { major = 13 }
        NF && $1 < 525 { too_old = 1 }
        NF && ($1 < 580 || $(NF - 1) * 10 + $NF < 75) { major = 12 }
        END { print too_old ? "none" : major }'
}

case $#:${1-} in
0:) major=$(suitable_major) ;;
1:12 | 1:13) major=$1 ;;
*)
    say "usage: ./run cuda [12|13]"
    exit 2
    ;;
esac

case $major in
12)
    # cuDNN 9.10.2 is the last that runs on a GTX 1050. The nvcc wheel is here for its headers.
    title="CUDA 12.9 with cuDNN 9.10" download="1.4 GB" unpacked="2.0 GB"
    wheels="nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-nvcc-cu12==12.9.86 nvidia-cuda-nvrtc-cu12==12.9.86
            nvidia-cublas-cu12==12.9.1.4 nvidia-cudnn-cu12==9.10.2.21 nvidia-nvtx-cu12==12.9.79"
    ;;
13)
    title="CUDA 13.0 with cuDNN 9.19" download="0.9 GB" unpacked="1.2 GB"
    wheels="nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88 nvidia-cuda-nvrtc==13.0.88
            nvidia-cublas==13.1.0.3 nvidia-cudnn-cu13==9.19.0.56 nvidia-nvtx==13.0.85"
    ;;
*) stop "The NVIDIA driver is too old for CUDA 12. Install version 525 or newer." ;;
esac

if [ "$(cat "$home/wheels.txt" 2>/dev/null)" = "$wheels" ]; then
    say "$title is already in $home."
    exit 0
fi
python3 -m pip --version >/dev/null 2>&1 || stop "Fetching CUDA needs python3 with pip (on Debian: python3-pip)."
say "Fetching $title into $home: $download to download, $unpacked on disk."

# The set is put together beside its place, so that a fetch that fails leaves the earlier set whole.
draft=$home.part
trap 'rm -rf "$draft"' EXIT
trap 'exit 1' HUP INT PIPE TERM
rm -rf "$draft"
mkdir -p "$draft/tmp" "$draft/set/include" "$draft/set/lib"

# shellcheck disable=SC2086 # one word for each wheel
TMPDIR=$draft/tmp python3 -m pip download --disable-pip-version-check --no-cache-dir --no-deps --only-binary :all: \
    --dest "$draft" $wheels >&2 || stop "pip could not fetch the wheels; its message is above."
for wheel in "$draft"/*.whl; do
    python3 -m zipfile -e "$wheel" "$draft"
    rm "$wheel"
done

for folder in "$draft"/nvidia/*/include; do cp -R "$folder/." "$draft/set/include"; done
for library in "$draft"/nvidia/*/lib/*.so.*; do
    case ${library##*/} in
    *.alt.*) ;;
    libnvrtc* | libcublas* | libcudnn*) mv "$library" "$draft/set/lib" ;;
    esac
done
printf '%s\n' "$wheels" >"$draft/set/wheels.txt"

rm -rf "$home"
mv "$draft/set" "$home"
say "$title is in $home."
