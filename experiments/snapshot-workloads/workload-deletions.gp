set title "Deleting each snapshot of a chain, for all workloads"
orders = '"oldest first" "newest first" "random"'
set logscale xy
set xlabel "bytes freed"
set xtics ("4 KiB" 2.**12, "64 KiB" 2.**16, "1 MiB" 2.**20, "16 MiB" 2.**24, "256 MiB" 2.**28)
set ylabel "time"
set ytics ("10 µs" 1e-5, "100 µs" 1e-4, "1 ms" 1e-3, "10 ms" 1e-2, "100 ms" 0.1)
set key top left Left reverse
plot for [o = 1:3] data using "bytes":(is("order", word(orders, o)) ? column("seconds") : NaN) \
    with points lt o pt 2 * o + 2 lw 1 title word(orders, o)
