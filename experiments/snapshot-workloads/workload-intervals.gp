set terminal pngcairo size 1500,520 font "sans,11" noenhanced
set multiplot layout 1,3
set linetype 5 lc rgb "#cc79a7" lw 2 pt 11
of(w, name) = is("workload", word(workloads, w)) ? column(name) : NaN
set logscale xy
set xlabel "virtual milliseconds between snapshots"
set xrange [0.7:140]
curves = 'for [w = 1:words(workloads)] data using "interval_ms":(of(w, y)) smooth unique \
    with linespoints lt w title word(workloads, w)'

set title "One snapshot"
set ylabel "median time"
set ytics ("10 µs" 1e-5, "100 µs" 1e-4, "1 ms" 1e-3, "10 ms" 1e-2, "100 ms" 0.1)
set key bottom right
y = "seconds"
plot @curves

set title "What one snapshot adds to the store"
set ylabel "median bytes"
set ytics ("4 KiB" 2.**12, "64 KiB" 2.**16, "1 MiB" 2.**20, "16 MiB" 2.**24, "256 MiB" 2.**28)
y = "bytes"
plot @curves

set title "The whole run, with its first writes to pages"
set ylabel "time with snapshots / time without"
unset logscale y
set ytics auto
set yrange [0.8:*]
set key top right
plot for [w = 1:words(workloads)] data using "interval_ms":(of(w, "slowdown")) smooth unique with linespoints lt w \
    title word(workloads, w)
unset multiplot
