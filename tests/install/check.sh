#!/usr/bin/env bash
# Takes wick into a program outside the checkout, in each way that docs/install.md offers. `./run install-check`
# installs the tools and builds first.
#   check.sh BUILD_FOLDER [CHECK...]
# shellcheck disable=SC2046,SC2317 # pkg-config prints a word for each flag, and the checks are called by name
set -euo pipefail
build=$(realpath "${1:?usage: check.sh BUILD_FOLDER [CHECK...]}")
here=$(dirname "$(realpath "$0")")
root=$(realpath "$here/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

unset LD_LIBRARY_PATH WICK_CUDA_ROOT WICK_DEVICE
CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL WICK_CACHE=$scratch/cache
strict=(-Wall -Wextra -Wpedantic -Werror)

# The tree is moved after it is installed, so a path that was written into it would fail.
prefix=$scratch/prefix
cmake --install "$build" --prefix "$scratch/first" >/dev/null
mv "$scratch/first" "$prefix"
PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name wick.pc)")
export PKG_CONFIG_PATH
libraries=$(dirname "$PKG_CONFIG_PATH")

# Fails if the text on standard input matches.
lacks() { ! grep -E "$@"; }

names_in() { nm --defined-only --extern-only "$@" | awk 'NF == 3 { print $3 }' | sort; }

# Builds the package once, and prints its path.
package() {
    [ -d "$scratch/package" ] || cpack --config "$build/CPackConfig.cmake" -B "$scratch/package" >&2
    ls "$scratch"/package/*.deb
}

build_users_project() {
    cmake -B build "$@"
    cmake --build build
    build/train_shared
    build/train_static
    readelf -d build/train_static | lacks libwick
}

exports() {
    cc -E -P "$prefix/include/wick.h" | grep -v typedef | grep -oP '\bwick_\w+(?=\()' | sort -u >declared
    grep -qx wick_fit_with declared
    names_in -D "$libraries/libwick.so" | diff declared -
    names_in "$libraries/libwick.a" | diff declared -
    readelf -d "$libraries/libwick.so" | grep 'soname: \[libwick\.so\.[0-9]*\]'
}

header() {
    for compiler in gcc clang; do
        $compiler -std=c11 "${strict[@]}" -fsyntax-only train.c $(pkg-config --cflags wick)
    done
    for compiler in g++ clang++; do
        $compiler -std=c++11 "${strict[@]}" build.cpp $(pkg-config --cflags --libs wick) -o build
        LD_LIBRARY_PATH=$libraries ./build
    done
}

pkg_config() {
    [ "wick $(pkg-config --modversion wick)" = "$("$root/run" --version)" ]
    cc train.c $(pkg-config --cflags --libs wick) -o shared
    LD_LIBRARY_PATH=$libraries ./shared

    cc train.c -l:libwick.a -Wl,--as-needed $(pkg-config --cflags --libs --static wick) -o static
    ./static
    readelf -d static | lacks libwick

    cc train.c -static $(pkg-config --cflags --libs --static wick) -o all_static
    WICK_DEVICE=cpu ./all_static
}

programs() {
    "$prefix/bin/wick" --version
    for list in "$root"/examples/*/CMakeLists.txt; do
        "$prefix/bin/wick-$(basename "$(dirname "$list")")" --version
    done
    ldd "$prefix/bin/wick-denoise" | grep "libwick.*$prefix"
    "$prefix/bin/wick-denoise" --epochs 1
    test -s out/denoise/denoised.png
}

find_package() {
    dpkg-deb --extract "$(package)" unpacked
    build_users_project -DCMAKE_PREFIX_PATH="$PWD/unpacked/usr"
    grep "^wick_DIR.*$PWD/unpacked" build/CMakeCache.txt
}

# Neither the library nor the package needs MPI, and yet a user's unchanged program trains under a launcher.
launcher() {
    readelf -d "$libraries/libwick.so" | lacks 'mpi|nccl'
    dpkg-deb --field "$(package)" Depends | lacks mpi
    dpkg-deb --extract "$(package)" unpacked
    build_users_project -DCMAKE_PREFIX_PATH="$PWD/unpacked/usr"
    for program in build/train_shared build/train_static; do
        WICK_DEVICE=cpu mpirun --allow-run-as-root --oversubscribe -n 2 "$program" 2>said
        grep '2 processes share each batch' said
    done
}

# A machine that has the package and what it depends on, and so no CUDA.
bare_machine() {
    "$here/sysroot.sh" bare "$(dpkg --print-architecture)" "$(dpkg-deb --field "$(package)" Depends)"
    dpkg-deb --extract "$(package)" bare
    readlink bare/usr/lib/*/libopenblas.so.0 | grep openmp
    cc train.c $(pkg-config --cflags --libs wick) -o bare/train

    local inside=(unshare --root=bare)
    [ "$(id -u)" -eq 0 ] || inside+=(--map-root-user)
    "${inside[@]}" /train
    for program in bare/usr/bin/wick*; do
        if [ "$(head -c 2 "$program")" != '#!' ]; then "${inside[@]}" "${program#bare}" --version; fi
    done
}

# The repository is made from the files as they are now, committed or not.
fetch_content() {
    local git=(git --git-dir="$PWD/wick.git" --work-tree="$root" -c user.name=test -c user.email=test@example.invalid)
    git init --quiet --bare --initial-branch=main wick.git
    "${git[@]}" add --all
    "${git[@]}" commit --quiet --no-gpg-sign --message wick
    build_users_project -DWICK_URL="file://$PWD/wick.git"
    lacks -i 'cmocka|csv' <build/CMakeCache.txt
    cmake --install build --prefix installed
    test ! -e installed
}

# There are no CUDA headers for this build to find.
aarch64() {
    export SYSROOT=$PWD/arm64
    needed=$(awk '/^install_tools/, /^}/ { if ($2 ~ /-dev$/) printf ", %s", $2 }' "$root/run")
    "$here/sysroot.sh" "$SYSROOT" arm64 "libc6-dev$needed"
    cmake -S "$root" -B build --toolchain "$here/aarch64.cmake" -DWICK_TESTS=OFF -DWICK_WERROR=ON | tee configured
    grep 'CPU alone: cuda.h, .* not found' configured
    cmake --build build
    for kernels in auto vendor; do
        qemu-aarch64 -L "$SYSROOT" build/bin/wick check --kernels "$kernels" "$root"/tests/conformance/core/*
    done
}

checks=("${@:2}")
((${#checks[@]})) || checks=(exports header pkg_config programs find_package launcher bare_machine fetch_content aarch64)
failed=0
for check in "${checks[@]}"; do
    mkdir "$scratch/as_$check"
    cp "$here"/{train.c,build.cpp,CMakeLists.txt} "$scratch/as_$check"
    SECONDS=0
    # As a job, because -e has no effect on the commands within a condition.
    (cd "$scratch/as_$check" && set -x && "$check") >"$scratch/log" 2>&1 &
    if wait $!; then
        echo "ok    $check ($SECONDS s)"
    else
        cat "$scratch/log"
        echo "FAIL  $check"
        failed=1
    fi
done
exit $failed
