/* A job's text, as it grows from tokens' bytes. It is valid UTF-8 at all times, and ends before the first
 * stop string, wherever tokens begin and end. A thought is no part of it, so stop strings do not end one. */
#pragma once

#include "engine/text/reasoning.h"
#include "engine/text/tokenizer.h"

/* Starts with only `stops` and `n_stops` set. */
typedef struct {
    const mr_str *stops;
    size_t n_stops;
    mr_buf text;
    mr_buf unsettled; /* the first bytes of a character */
    size_t n_streamed;
    bool ended;
    mr_reasoning reasoning;
    bool drops_space; /* from the next token that has text */
} mr_transcript;

/* Makes it the reply to a chat, before anything is added. Its thought goes to `reasoning`, and it does not
 * begin with the space that SentencePiece puts before a text. */
void mr_transcript_begin_reply(mr_transcript *transcript, const mr_tokenizer *tokenizer,
                               const mr_tokens *prompt);

/* Both are false once a stop string has ended the text. */
bool mr_transcript_add_token(mr_transcript *transcript, int32_t token, mr_str bytes);
bool mr_transcript_add(mr_transcript *transcript, mr_str bytes);

/* Ends the text. Bytes of an unfinished character become U+FFFD. */
void mr_transcript_end(mr_transcript *transcript);

/* The text since the last call that no stop string can take back. */
mr_str mr_transcript_stream(mr_transcript *transcript);

void mr_transcript_free(mr_transcript *transcript);
