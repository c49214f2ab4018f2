/* The text of each .avsc file, which CMake embeds. */
#pragma once

/* Ends with NULL. The first schema of each name is the one that is written; later ones are only read. */
extern const char *const mr_avsc_texts[];
