set multiplot layout 1,2
set logscale x
set format x "10^{%L}"
set termoption enhanced
set xlabel "instructions"
names = '"program" "Linux" "Linux with leaks"'
of(i, name) = is("workload", word(names, i)) ? column(name) : NaN

set title "Time to record / time to run (dashed: the target)"
set yrange [0.8:*]
plot for [i = 1:3] data using "instructions":(of(i, "ratio")):"ratio_q1":"ratio_q3" \
    with yerrorlines lt i title word(names, i), 1.1 lt 5 dt 2 notitle

set title "Size of the recording, MiB"
unset key
set yrange [0:*]
plot for [i = 1:3] data using "instructions":(of(i, "file_bytes") / 2**20) with linespoints lt i
unset multiplot
