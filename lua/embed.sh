#!/bin/sh
# Prints the C source that embeds files as modules. Each argument is NAME=FILE.
set -eu

echo '#include "lua/modules.h"'
n=0
for module; do
    n=$((n + 1))
    printf '__asm__(".pushsection .rodata; start%d: .incbin \\"%s\\"; end%d: .popsection");\n' \
        "$n" "${module#*=}" "$n"
    printf '__attribute__((visibility("hidden"))) extern const char start%d[], end%d[];\n' "$n" "$n"
done
echo 'const struct module modules[] = {'
n=0
for module; do
    n=$((n + 1))
    printf '    {"%s", start%d, end%d},\n' "${module%%=*}" "$n" "$n"
done
echo '    {0},'
echo '};'
