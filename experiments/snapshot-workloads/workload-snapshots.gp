set terminal pngcairo size 1300,560 font "sans,11" noenhanced
set multiplot layout 1,2
set linetype 5 lc rgb "#cc79a7" lw 2 pt 11
of(w, name) = is("workload", word(workloads, w)) ? column(name) : NaN
set logscale xy
set xlabel "dirty pages"
set key top left Left reverse

set title "Each snapshot, with all of them kept"
set ylabel "time"
set ytics ("10 µs" 1e-5, "100 µs" 1e-4, "1 ms" 1e-3, "10 ms" 1e-2, "100 ms" 0.1)
plot data using "dirty_pages":"floor_s" with points lc rgb "#aaaaaa" pt 1 ps 0.6 \
    title "copying and hashing into fresh memory", \
    for [w = 1:words(workloads)] data using "dirty_pages":(of(w, "seconds")) with points lt w ps 0.7 \
    title word(workloads, w)

set title "What each snapshot adds to the store"
set ylabel "bytes"
set ytics ("4 KiB" 2.**12, "64 KiB" 2.**16, "1 MiB" 2.**20, "16 MiB" 2.**24, "256 MiB" 2.**28)
plot for [w = 1:words(workloads)] data using "dirty_pages":(of(w, "bytes")) with points lt w ps 0.7 \
    title word(workloads, w), x * 4096 with lines lc "black" lw 1 dt 2 title "the dirty pages"
unset multiplot
