/* What a reasoning model may write before an answer that choices or a schema binds: its thought, and then a
 * blank line, as it was trained to.
 *
 *     <think> thought </think> \n\n  answer
 *     free ........................  bound */
#pragma once

#include "engine/text/reasoning.h"

/* The most that it takes to close a thought. */
#define MR_PRELUDE_END_TOKENS 3

/* In a chat the model may open a thought. After a plain prompt it thinks only if that has opened one. */
mr_reasoning mr_prelude_begin(const mr_vocab *vocab, const mr_tokens *prompt, bool is_chat);

/* Whether the token after these must be the answer's. Always, for a model that does not reason. */
bool mr_prelude_is_over(const mr_reasoning *reasoning, const mr_vocab *vocab, const int32_t *tokens,
                        int count);

/* Outside a thought, while the prelude is not over: whether this token goes on with it. */
bool mr_prelude_takes(const mr_reasoning *reasoning, const mr_vocab *vocab, int32_t token);
