/* What a reasoning model may write before an answer that choices or a schema binds: its thought, and then a
 * blank line, as it was trained to.
 *
 *     <think> thought </think> \n\n  answer
 *     free ........................  bound */
#pragma once

#include "engine/text/reasoning.h"

/* Whether the token after these must be the answer's. Always, for a model that does not reason. */
bool mr_prelude_is_over(const mr_reasoning *reasoning, const mr_vocab *vocab, const int32_t *tokens,
                        int count);

/* Outside a thought, while the prelude is not over: whether this token goes on with it. */
bool mr_prelude_takes(const mr_reasoning *reasoning, const mr_vocab *vocab, int32_t token);
