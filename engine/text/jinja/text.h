/* Python's operations on strings, over valid UTF-8. Each byte of a result keeps the mark of the byte that
 * it came from. */
#pragma once

#include "engine/text/jinja/run.h"
#include "engine/text/marked.h"

#define MRJ_NOT_FOUND SIZE_MAX

/* Starts as {0}. It only grows, and never frees, so what mrj_written returned stays valid. */
typedef struct {
    char *data;
    uint8_t *from_job;
    size_t size, capacity;
} mrj_writer;

void mrj_write(mrj_run *run, mrj_writer *out, mr_marked text);
void mrj_write_as(mrj_run *run, mrj_writer *out, mr_str text, bool from_job);
void mrj_write_text(mrj_run *run, mrj_writer *out, const char *text);
void mrj_write_code(mrj_run *run, mrj_writer *out, int32_t code, bool from_job);
/* For numbers and escapes: at most 63 bytes. */
MR_PRINTF(4) void mrj_write_format(mrj_run *run, mrj_writer *out, bool from_job, const char *format, ...);
mr_marked mrj_written(const mrj_writer *out);

typedef struct {
    int32_t code;
    bool from_job;
    mr_marked text;
} mrj_char;

/* The character at *at, or the one before it. Both move *at over it. */
mrj_char mrj_next_char(mr_marked text, size_t *at);
mrj_char mrj_previous_char(mr_marked text, size_t *at);

size_t mrj_count_chars(mrj_run *run, mr_marked text);
/* The place of the first `part` at or after byte `from`, or MRJ_NOT_FOUND. */
size_t mrj_find(mrj_run *run, mr_marked text, size_t from, mr_marked part);
bool mrj_has_marks(mr_marked text);
bool mrj_is_space(int32_t code);

enum { MRJ_LEFT = 1, MRJ_RIGHT = 2, MRJ_BOTH = 3 };

/* Removes `chars`, or white space where they are NULL, from the given sides. */
mr_marked mrj_strip(mrj_run *run, mr_marked text, const mr_marked *chars, int sides);

typedef enum {
    MRJ_LOWER,
    MRJ_UPPER,
    MRJ_CAPITALIZE,
    MRJ_TITLE,       /* str.title: a word is a run of cased letters */
    MRJ_TITLE_WORDS, /* Jinja's filter: a word follows white space, a hyphen or an opening bracket */
} mrj_case;

mr_marked mrj_change_case(mrj_run *run, mr_marked text, mrj_case to);
