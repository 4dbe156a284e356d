set multiplot layout 2,1 margins 0.33, 0.95, 0.1, 0.93 spacing 0, 0.17
unset key
set style textbox opaque noborder
set yrange [*:*] reverse
set offsets 0, 0, 0.6, 0.6
unset ytics
set x2range [0:1] # This axis only serves to place the names.
row(kind) = is("kind", kind) ? column("number") : NaN
dots = 'data using "ratio":(row(kind)):"ratio_q1":"ratio_q3" with xerrorbars lt 1, \
    data using (0):(row(kind)):"workload" axes x2y1 with labels right offset -1, 0, \
    data using "ratio_q3":(row(kind)):(sprintf("%.2fx", column("ratio"))) with labels left boxed offset 1, 0'

set title "Compute (dashed: the target of 1.1x)"
set xrange [*<0.8:1.3<*]
set arrow 1 from 1.1, graph 0 to 1.1, graph 1 nohead dt 2
kind = "compute"
plot @dots

set title "Bound by system calls, page faults or start-up"
set xlabel "time under dejavm run / native time (median and quartiles)"
unset arrow 1
set logscale x
set xrange [0.8:2000]
kind = "system"
plot @dots
unset multiplot
