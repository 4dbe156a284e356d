set title "The leaky boat"
set xlabel "leaks plugged, in random orders"
set ylabel "pairs of runs that are identical (%)"
set yrange [-3:103]; set xtics 4
set key top left reverse Left
workloads = "sha256sum ls bank 'all lessons'"
# The first curve has large hollow marks, so that it stays visible if another curve covers it.
plot for [i = 1:4] data using "plugged":(is("workload", word(workloads, i)) ? 100 * column("identical") / column("pairs") : NaN) \
  with linespoints lt i pt (i == 1 ? 6 : 2 * i + 1) ps (i == 1 ? 1.8 : 0.8) title word(workloads, i)
