// How the devices of struct pc are wired to the CPU.
#pragma once

#include "vmm/engines/board.h"

extern const struct board pc_board;
