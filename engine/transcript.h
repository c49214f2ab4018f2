/* A job's text, as it grows from tokens' bytes. It is valid UTF-8 at all times, and ends before the first
 * stop string, wherever tokens begin and end. */
#pragma once

#include "base/buf.h"

/* Starts with only `stops` and `n_stops` set. */
typedef struct {
    const mr_str *stops;
    size_t n_stops;
    mr_buf text;
    mr_buf unsettled; /* the first bytes of a character */
    size_t n_streamed;
    bool ended;
} mr_transcript;

/* False once a stop string has ended the text. */
bool mr_transcript_add(mr_transcript *transcript, mr_str bytes);

/* Ends the text. Bytes of an unfinished character become U+FFFD. */
void mr_transcript_end(mr_transcript *transcript);

/* The text since the last call that no stop string can take back. */
mr_str mr_transcript_stream(mr_transcript *transcript);

void mr_transcript_free(mr_transcript *transcript);
