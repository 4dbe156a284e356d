// This is the board (engines/board.h) of a Linux guest. It connects the CPU to the devices of
// struct pc, by a table of their addresses.
#pragma once

#include "vmm/engines/board.h"

extern const struct board pc_board;
