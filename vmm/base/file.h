// Reads a whole file of the host into memory.
#pragma once

#include "vmm/base/bytes.h"
#include "vmm/base/error.h"

// Appends the content of a regular file of at most `limit` bytes.
bool file_read(const char *path, uint64_t limit, struct buffer *content, struct error *error);
