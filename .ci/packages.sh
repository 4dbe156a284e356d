# shellcheck shell=sh
# Sourced by run.sh and .ci/run.

as_root() {
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    else
        sudo "$@"
    fi
}

# Installs those of the Debian packages named in $1 that are missing.
install_packages() {
    missing=
    for package in $1; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here, so nothing is installed. If the next step fails, install" >&2
        echo "your system's counterparts of these Debian packages:$missing" >&2
        return 0
    fi
    if [ "$(id -u)" -ne 0 ] && ! command -v sudo >/dev/null; then
        echo "Packages are missing and there is no sudo. As root, run: apt-get install$missing" >&2
        return 1
    fi
    echo "Installing:$missing"
    # One dead source fails the update, and need not fail the installation.
    as_root apt-get -qq update || echo "apt-get update failed; trying the lists at hand." >&2
    # shellcheck disable=SC2086 # one word for each package
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends $missing
}

# Downloads Debian packages and unpacks their files into the directory $1. None of their scripts is run.
unpack_packages() (
    directory=$1
    shift
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here. Put your system's counterparts of these on PATH: $*" >&2
        return 0
    fi
    echo "Unpacking into $directory: $*"
    mkdir -p "$directory"
    cd "$directory" || return
    # The package lists may be missing or stale.
    apt-get -qq download "$@" || { as_root apt-get -qq update; apt-get -qq download "$@"; } || return
    for file in ./*.deb; do
        dpkg-deb --extract "$file" . && rm -- "$file" || return
    done
)

# Installs the conda-forge package $2 into the directory $1, unless it is there.
install_from_conda() {
    [ ! -d "$1/bin" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "$2 comes from conda-forge: put micromamba on PATH to install it with" >&2
        return 1
    fi
    micromamba create --quiet --yes --prefix "$PWD/$1" --channel conda-forge "$2"
}
