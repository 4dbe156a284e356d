set multiplot layout 1,2
set xrange [0:*]
set yrange [0:*]
set ylabel "peak resident memory, MiB"
set key bottom right
set datafile missing NaN
peak(workload, command) = is("workload", workload) && is("command", command) ? column("peak_mib") : NaN

set title "A guest's output"
set xlabel "MiB written"
plot for [name in "record replay script check"] data using "mib_moved":(peak("output", name)) with linespoints title name

set title "A world's traffic, at 1 MiB/s"
set xlabel "virtual minutes"
plot for [name in "run record replay"] data using (column("mib_moved") / 60):(peak("traffic", name)) \
    with linespoints title name
unset multiplot
