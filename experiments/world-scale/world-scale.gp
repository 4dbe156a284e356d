set multiplot layout 1,2
set xlabel "nodes"
set xrange [0:*]
set yrange [0:*]
set key top left
of(workload, name) = is("workload", workload) ? column(name) : NaN

set title "Host seconds for a minute in the world"
plot for [name in "idle ring"] data using "nodes":(of(name, "minute_s")):"minute_s_q1":"minute_s_q3" \
    with yerrorlines title name

set title "Resident memory, MiB"
plot for [name in "idle ring"] data using "nodes":(of(name, "mib")) with linespoints title name
unset multiplot
