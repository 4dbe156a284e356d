set title "Whose pages change between two snapshots"
kinds = "\"a process's data\" \"a process's stack\" \"page cache\" \"kernel slabs\" \"other kernel\" \"free\""
colours = "#0072b2 #56b4e9 #009e73 #d55e00 #e69f00 #777777"
of(k) = is("kind", word(kinds, k)) ? column("number") : NaN
set xlabel "share of the changed pages, %"
set xrange [0:100]
set yrange [words(workloads) + 0.6:0.4]
set for [w = 1:words(workloads)] ytics add (word(workloads, w) w)
set key outside right center Left reverse
set style fill solid noborder
plot for [k = 1:6] data using (0):(of(k)):(100 * column("from")):(100 * column("to")):(of(k) - 0.35):(of(k) + 0.35) \
    with boxxyerror fc rgb word(colours, k) title word(kinds, k)
