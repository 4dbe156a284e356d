#!/bin/sh
# A quick sample of the differential test. For the whole: build/t/differential --cases 10000000
set -eu
cd "$(dirname "$0")/.."
make -s build/t/differential >&2
exec build/t/differential --seed 1 --cases 300000
