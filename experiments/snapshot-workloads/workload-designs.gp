set terminal pngcairo size 1300,900 font "sans,11" noenhanced
set multiplot layout 2,2 margins 0.08, 0.98, 0.11, 0.95 spacing 0.09, 0.11
set linetype 5 lc rgb "#cc79a7" lw 2 pt 11
designs = '"subtrees" "pages" "nothing" "fan-out 4" "fan-out 64"'
titles = '"share subtrees" "share pages only" "no deduplication" "subtrees, fan-out 4" "subtrees, fan-out 64"'
place = '(sum [w = 1:words(workloads)] (is("workload", word(workloads, w)) ? w : 0)) + (d - 3) * 0.16'
of(d, name) = is("design", word(designs, d)) && is("shape", shape) ? column(name) : NaN
bars = 'for [d = 1:5] data using ('.place.'):(of(d, y) * scale) with boxes lt d title word(titles, d)'
set for [w = 1:words(workloads)] xtics add (word(workloads, w) w)
set xrange [0.4:words(workloads) + 0.6]
set boxwidth 0.15
set style fill solid noborder
set key at screen 0.53, 0.03 center vertical maxrows 1 Left reverse
do for [shape in "chain tree"] {
    set logscale y
    set yrange [10:30000]
    set title "Memory for each snapshot of a ".shape
    set ylabel "mean KiB"
    y = "bytes"; scale = 1. / 1024
    plot @bars
    unset key
    set yrange [0.1:30]
    set title "Time for each snapshot of a ".shape
    set ylabel "median milliseconds"
    y = "seconds"; scale = 1000
    plot @bars
}
unset multiplot
