set title "Programs inside Linux, boot excluded (dashed: the target of 1.7x for the mean of compute)"
set ylabel "time / native time"
set logscale y
set yrange [0.7:*]
set ytics ("1x" 1, "2x" 2, "3x" 3, "5x" 5, "10x" 10, "20x" 20, "50x" 50, "100x" 100, "200x" 200)
set offsets 0.3, 0.3, 0, 0
set xtics scale 0 font ",9"
set grid noxtics
set key below width -4
set pointintervalbox 0.001
set boxwidth 0.28
set style fill solid noborder
set arrow from graph 0, first 1.7 to graph 1, first 1.7 nohead dt 2 back
systems = "soft qemu-icount interp"
array names[3] = ["DejaVM soft", "QEMU icount", "DejaVM interp (from slices)"]
array colours[3] = [1, 2, 5]
place(s) = is("system", word(systems, s)) ? column("number") + (s - 2) * 0.29 : NaN
label(ratio) = sprintf(ratio < 9.95 ? "%.1f" : "%.0f", ratio)
plot for [s=1:3] data using (place(s)):"ratio" with boxes lt colours[s] title names[s], \
    data using (place(1)):"ratio":"ratio_q1":"ratio_q3" with yerrorbars lc "black" lw 1 ps 0 notitle, \
    for [s=1:3] data using (place(s)):"ratio_q3":(label(column("ratio"))) with labels font ",9" offset 0, 0.6 notitle, \
    data using "number":(1):xtic(strcol("workload")) with dots lc "white" notitle
