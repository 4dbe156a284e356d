set title "Memory held by sibling snapshots that each write 64 pages"
set xlabel "siblings"
set ylabel "MiB held beyond the parent"
set logscale y
set yrange [0.1:1000]
set key at graph 0.98, 0.36 right
held(shared, own) = is("deduplicate", shared) && column("own_pages") == own ? column("bytes") / 2.**20 : NaN
plot data using "siblings":(held("true", 64)) with lines lt 3 lw 6 title "deduplicated, all 64 pages differ", \
     data using "siblings":(held("false", 0)) with lines lc "black" lw 2 dt 2 title "not deduplicated, all pages equal", \
     data using "siblings":(held("true", 4)) with lines lt 4 title "deduplicated, 4 pages differ", \
     data using "siblings":(held("true", 0)) with lines lt 1 title "deduplicated, all pages equal"
