#!/bin/sh
# Usage, from the top of the checkout and with PREFIX and DESTDIR in the environment:
#   packaging/install.sh install BUILD GUEST...
#   packaging/install.sh uninstall
#
# lib/dejavm mirrors the checkout, so that the commands and links of the docs and lessons work there.
# Users may leave files of their own in it, so only what its manifest lists is ever removed.
set -eu
umask 022

# The lessons send their readers into the sources.
MIRRORED="README.md CHANGELOG.md LICENSE docs lab examples guest vmm checker lua results t/unit"
MANIFEST=lib/dejavm/manifest

fail() {
    printf 'install.sh: %s\n' "$1" >&2
    exit 1
}

# Only bash expands the tilde in `make PREFIX=~/.local`.
case $PREFIX in
\~ | \~/*) PREFIX=$HOME${PREFIX#?} ;;
esac
root=${DESTDIR-}$PREFIX
case $root in
/* | '') ;;
*) root=$PWD/$root ;;
esac

mirrored_files() {
    # shellcheck disable=SC2086 # one word for each path
    find $MIRRORED -type f ! -name '.*' ! -name '*~' ! -name rules.mk ! -path examples/tour.sh \
        \( ! -path 'results/*' -o -name '*.png' -o -name '*.svg' \) | LC_ALL=C sort
}

# Lists a path before it is made, so that an installation that fails half way can be removed.
claim() {
    printf '%s\n' "$1" >>"$root/$MANIFEST"
}

# put MODE FILE PATH
put() {
    claim "$3"
    install -D -m "$1" "$2" "$root/$3"
}

# link TARGET PATH
link() {
    claim "$2"
    mkdir -p "$root/${2%/*}"
    ln -sfT "$1" "$root/$2"
}

# Copies the files named on standard input. Whatever modes they have, everyone may read the copies.
mirror() {
    files=$(cat)
    printf '%s\n' "$files" | sed 's|^|lib/dejavm/|' >>"$root/$MANIFEST"
    printf '%s\n' "$files" | tar --create --dereference --mode=u=rwX,go=rX --files-from=- --file="$archive"
    tar --extract --no-same-owner --touch --directory="$root/lib/dejavm" --file="$archive"
}

remove_files() (
    cd "$root/"
    directories=$(sed -nE 's,^((lib|share/doc)/dejavm(/.*)?)/[^/]*$,\1,p' "$MANIFEST" |
        awk '{ do print; while (sub("/[^/]*$", "") && /dejavm/) }' | LC_ALL=C sort -ru)
    xargs -d '\n' rm -f -- <"$MANIFEST"
    rm "$MANIFEST"
    for directory in $directories; do
        [ ! -d "$directory" ] || rmdir --ignore-fail-on-non-empty "$directory"
    done
)

install_files() {
    build=$1
    shift
    mkdir -p "$root/lib/dejavm"
    put 755 "$build/dejavm" bin/dejavm
    put 644 guest/dejavm.h include/dejavm.h
    put 644 "$build/packaging/dejavm.1" share/man/man1/dejavm.1
    put 644 "$build/packaging/completion.bash" share/bash-completion/completions/dejavm
    put 644 "$build/packaging/completion.zsh" share/zsh/site-functions/_dejavm
    { mirrored_files && printf '%s\n' "$@"; } | mirror
    link ../../../bin/dejavm lib/dejavm/build/dejavm
    # All of them, since a browser resolves ../ without following links.
    for path in $MIRRORED; do
        link "../../../lib/dejavm/${path%%/*}" "share/doc/dejavm/${path%%/*}"
    done
}

case $1 in
install)
    shift
    [ "$(realpath -m "$root/lib/dejavm")" != "$(pwd -P)" ] ||
        fail "$root/lib/dejavm is this checkout; choose another PREFIX"
    archive=$(mktemp)
    trap 'rm -f "$archive"' EXIT
    [ ! -f "$root/$MANIFEST" ] || remove_files
    install_files "$@"
    ;;
uninstall)
    [ -f "$root/$MANIFEST" ] || fail "DejaVM is not installed in $root; give the PREFIX that make install had"
    remove_files
    [ ! -d "$root/lib/dejavm" ] || echo "$root/lib/dejavm stays: it holds files that were not installed."
    ;;
*)
    fail "there is no command '$1'"
    ;;
esac
