#!/bin/sh
# Counts the different lines of a file.
sorted=/tmp/sorted.$$
sort -u "$1" >"$sorted"
wc -l "$sorted"
rm "$sorted"
