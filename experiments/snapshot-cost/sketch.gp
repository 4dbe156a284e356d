set title "Snapshot time (us) against changed pages, guest of ".largest
set logscale xy
set xtics 16
set format y "%.0f"
set key below
micros(method) = is("method", method) && is("guest", largest) && is("pattern", "scattered") \
    ? column("snapshot_s") * 1e6 : NaN
plot data using "pages":(micros(engine)) with linespoints pt "D" title "DejaVM ".engine, \
     data using "pages":(micros("fork")) with points pt "f" title "fork()", \
     data using "pages":(micros("copy")) with points pt "c" title "full copy"
