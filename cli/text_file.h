#pragma once

#include "base/buf.h"

/* Reads a UTF-8 file, or standard input for "-", as the same text however it was saved: without a
 * byte-order mark, with LF for CRLF, and without the line end after its last line. */
bool mr_text_file_read(const char *path, size_t max_bytes, mr_buf *text, mr_error *err);
