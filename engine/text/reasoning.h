/* Parts a reasoning model's thought from its answer, a token at a time:
 *
 *     prompt                        output
 *     ...assistant\n                <think>\n thought \n</think>\n\n answer
 *     ...assistant\n<think>\n                 thought \n</think>\n\n answer
 *     ...<think>\n\n</think>\n\n                                    answer
 *
 * A model reasons if both tags are added or control tokens of its vocabulary. Only a thought that comes first
 * counts: later tags are part of the answer. The line ends around the thought belong to neither. */
#pragma once

#include "engine/text/vocab.h"

/* As {0}, it takes everything for the answer. */
typedef struct {
    enum { MR_ANSWERING, MR_MAY_THINK, MR_THINKING, MR_HAS_THOUGHT } phase;
    int32_t open_token, close_token;
    bool has_thought;
    mr_buf thought;
} mr_reasoning;

mr_reasoning mr_reasoning_begin(const mr_vocab *vocab, const int32_t *prompt, size_t n_prompt);
void mr_reasoning_free(mr_reasoning *reasoning);

/* Takes the next token with its text, and returns the part of that text which is the answer's. */
mr_str mr_reasoning_add(mr_reasoning *reasoning, int32_t token, mr_str bytes);

/* The thought so far, as an owned string of valid UTF-8. Absent if none was opened. */
mr_str mr_reasoning_thought(const mr_reasoning *reasoning);
