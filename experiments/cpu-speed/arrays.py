# Arithmetic, sorting and counting on arrays. All results are exact, so they do not depend on the CPU's extensions.
import sys

import numpy

values, total = numpy.arange(50000, dtype=numpy.uint32), 0
for _ in range(int(sys.argv[1])):
    values = values * numpy.uint32(1664525) + numpy.uint32(1013904223)
    small = (values >> 22).astype(numpy.float64)
    total += int((small * small + small).sum()) + int(numpy.sort(values[:5000])[99])
    total += int(numpy.bincount(values >> 24).argmax()) + int(numpy.cumsum(values & 255)[-1])
print(total)
