#!/bin/sh
# The tour that ./run.sh gives. Each command is shown as it can be typed from the checkout.
set -eu
CDPATH='' cd -- "$(dirname -- "$0")/.."

step() {
    printf '\n=== %s\n' "$1"
}

# show STATUS COMMAND...: runs a command, and stops the tour unless it exits with STATUS.
show() {
    expected=$1 status=0
    shift
    printf '\n$ %s\n' "$*"
    "$@" </dev/null || status=$?
    if [ "$status" -ne "$expected" ]; then
        echo "The tour stops: that command exited with $status, not $expected." >&2
        exit 1
    fi
}

if ! findings=$(build/dejavm doctor); then
    printf '%s\n\nThe tour stops here: DejaVM is built, but an engine misbehaves.\n' "$findings" >&2
    exit 1
fi

step "1. A real program runs twice to the same hash"
show 0 build/dejavm run examples/twice.lua

step "2. A script branches a bank with a race over seeds, and then over faults"
show 0 build/dejavm run examples/seeds.lua
show 0 build/dejavm run examples/faults.lua

step "3. The checker passes a clean program, and names the instruction of a planted leak"
show 0 build/dejavm check -- build/guest/sources
show 1 build/dejavm check --leak tsc -- build/guest/sources
printf '\nIt also compares engines: here the translator with the interpreter.\n'
show 0 build/dejavm check --engines soft,interp --clock instructions -- build/guest/bank
case $findings in
*"The kvm engine works"*)
    printf '\nOn KVM, generated code can leak. This guest runs an RDRAND after a billion instructions.\n'
    show 1 build/dejavm check --engine kvm -- build/guest/jit
    ;;
esac

step "4. A snapshot costs what changed, not what the guest holds"
show 0 build/dejavm run experiments/snapshot-cost/main.lua --quick --out build/tour

printf '\nNext: change a script in examples/, or read docs/lua.md. To boot Linux, which fetches a\n'
printf 'kernel the first time: build/dejavm run -- sh -c "uname -a; date"\n'
