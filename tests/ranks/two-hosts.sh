#!/usr/bin/env bash
# two-hosts.sh MPIRUN COMMAND...: runs the command on two hosts that only TCP joins, and prints the bytes that passed.
# The hosts are namespaces that this makes, with names and a veth pair of their own, and no way to any other network.
# It exits with 77 where it may not make them.
set -euo pipefail
self=$(realpath "$0")

case ${TWO_HOSTS_ROLE:-} in
    "")
        for flags in "--net --uts" "--net --uts --user --map-root-user"; do
            # shellcheck disable=SC2086 # one word for each flag
            if unshare $flags ip link add one type veth peer name two 2>/dev/null; then
                TWO_HOSTS_ROLE=first exec unshare $flags "$self" "$@"
            fi
        done
        echo "skipped: network namespaces and veth pairs cannot be made here; that needs unshare and ip" >&2
        exit 77
        ;;
    first)
        unshare --net --uts sleep 600 &
        second=$!
        trap 'kill $second' EXIT
        while [ "$(readlink /proc/$second/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.05; done
        ip link add one type veth peer name two netns $second
        hostname first && ip link set lo up && ip address add 192.0.2.1/24 dev one && ip link set one up
        nsenter --target $second --net --uts sh -c \
            'hostname second && ip link set lo up && ip address add 192.0.2.2/24 dev two && ip link set two up'
        TWO_HOSTS_ROLE=shell TWO_HOSTS_SECOND=$second "$1" --host 192.0.2.1,192.0.2.2 --mca plm_rsh_agent "$self" \
            --mca btl tcp,self --mca pml ob1 -x WICK_DEVICE -x PATH -x ASAN_OPTIONS "${@:2}"
        awk '$1 == "one:" { print $2 + $10 }' /proc/net/dev >bytes
        ;;
    shell) exec nsenter --target "$TWO_HOSTS_SECOND" --net --uts sh -c "${*:2}" ;; # in place of ssh
esac
