// Every time and duration in the VMM is a count of nanoseconds, in a variable whose name ends in
// _ns.
#pragma once

#include <stdint.h>

#define SECOND_NS UINT64_C(1000000000)

// The time of something that will never happen. No time is later than this, which is some 146
// years, so the sum of two times cannot overflow.
#define NEVER_NS (UINT64_C(1) << 62)
