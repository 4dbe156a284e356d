set terminal pngcairo size 1560,1040 font "sans,11" noenhanced
set multiplot layout 2,3 margins 0.06, 0.97, 0.13, 0.95 spacing 0.07, 0.12

# One colour and one point shape for each method, in all panels.
methods = word(engines, 1)." counts copy fork floor ".word(engines, 2)
array names[6] = ["DejaVM ".word(engines, 1), "per-page counts", "full copy", "fork()", \
    "floor: copy, hash", "DejaVM ".word(engines, 2)]
set linetype 6 lc rgb "#cc79a7" lw 2 pt 11
ours = words(engines) > 1 ? "1 6" : "1"
chosen(m, pattern) = is("method", word(methods, m)) && is("pattern", pattern)
by_pages(m, pattern) = chosen(m, pattern) && is("guest", largest) ? column("pages") : NaN
times = '("1 µs" 1e-6, "10 µs" 1e-5, "100 µs" 1e-4, "1 ms" 1e-3, "10 ms" 1e-2, "100 ms" 0.1, "1 s" 1, "10 s" 10)'
curves = 'for [m in ours.others] data using (by_pages(m + 0, "scattered")):y:y."_q1":y."_q3" \
    with yerrorlines lt m + 0 notitle, \
    for [m in ours] data using (by_pages(m + 0, "clustered")):y with linespoints lt m + 0 dt 2 pt 6 notitle'

set logscale xy
set xlabel "changed pages"
set xrange [0.7:90000]
set xtics (1, 16, 256, 4096, 65536)
set ytics @times
set yrange [1e-7:3]

set title "(a) Snapshot, guest of ".largest
set key at screen 0.52, 0.035 center vertical maxrows 1 Left reverse width 0
y = "snapshot_s"; others = " 2 3 4 5"
plot @curves, for [m in ours.others] keyentry with linespoints lt m + 0 title names[m + 0], \
    keyentry with linespoints lc "black" dt 2 pt 6 title "clustered"
unset key

set title "(b) Restore, guest of ".largest
y = "restore_s"; others = " 2 3 4"
plot @curves

set title "(c) Held by one snapshot, guest of ".largest
set ytics ("4 KiB" 2.**12, "64 KiB" 2.**16, "1 MiB" 2.**20, "16 MiB" 2.**24, "256 MiB" 2.**28, "4 GiB" 2.**32)
set yrange [2.**11:2.**33]
plot for [m in "1 2 3 5"] data using (by_pages(m + 0, "scattered")):"bytes" with linespoints lt m + 0, \
    data using (by_pages(1, "clustered")):"bytes" with linespoints lt 1 dt 2 pt 6

set title "(d) Run, snapshot, restore and delete, guest of ".largest
set ytics @times
set yrange [1e-6:10]
y = "cycle_s"; others = " 2 3 4"
plot @curves

set title "(e) The same cycle with 16 pages, by guest size"
set xlabel "guest memory"
set xrange [2.**25.5:2.**35.8]
set xtics ("64M" 2.**26, "256M" 2.**28, "1G" 2.**30, "4G" 2.**32, "16G" 2.**34, "32G\nsparse" 2.**35)
by_size(m, sparse) = chosen(m, "scattered") && column("pages") == 16 \
    && (strstrt(strcol("guest"), "sparse") > 0) == sparse ? column("guest_bytes") : NaN
plot for [sparse=0:(largest eq "4G")] for [m in ours.(sparse ? " 2 4" : " 2 3 4")] \
    data using (by_size(m + 0, sparse)):y:y."_q1":y."_q3" with yerrorlines lt m + 0

set title "(f) DejaVM's snapshot against the floor, all guests"
set xlabel "changed pages"
set xrange [0.7:90000]
set xtics (1, 16, 256, 4096, 65536)
set yrange [0.4:150]
set ytics ("1x" 1, "2x" 2, "3x" 3, "5x" 5, "10x" 10, "30x" 30, "100x" 100)
set key inside top right vertical maxrows auto width 0
ratio(m, pattern) = chosen(m, pattern) ? column("floor_ratio") : NaN
beside(m) = column("pages") * (m == 1 ? 0.85 : 1.15)
plot for [m in ours] data using (beside(m + 0)):(ratio(m + 0, "scattered")) with points lt m + 0 notitle, \
    for [m in ours] data using (beside(m + 0)):(ratio(m + 0, "clustered")) with points lt m + 0 pt 6 notitle, \
    3 with lines lc "black" lw 1 title "target"
unset multiplot
