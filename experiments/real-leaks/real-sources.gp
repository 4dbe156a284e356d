set title "Which sources change the result of each program"
unset grid; set border 0; set tics scale 0
set xrange [0.4:*]; set autoscale xfixmax; set yrange [7.5:0.5]
set xtics rotate by 60 right font ",9"
set ylabel "source"
set key above horizontal
set style fill solid border lc rgb "white"
cell(outcome) = column("outcome") == outcome ? column("x") : NaN
plot data using "y":"x":(0.5):(0.5):xtic(strcol("program")):ytic(strcol("source")) \
    with boxxyerror fc rgb "#e8e8e8" title "cleared", \
  data using "y":(cell(1)):(0.5):(0.5) with boxxyerror fc rgb "#f4c27a" title "not decided", \
  data using "y":(cell(2)):(0.5):(0.5) with boxxyerror fc rgb "#1f5fa8" title "changes the result"
