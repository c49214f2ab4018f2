#include "engine/prelude.h"

enum { BLANK_LINE = 2 };

/* 0 if it spells anything else too. */
static size_t line_ends_in(const mr_vocab *vocab, int32_t token) {
    mr_str bytes = mr_vocab_bytes(vocab, token);
    for (size_t i = 0; i < bytes.size; i++) {
        if (bytes.data[i] != '\n') return 0;
    }
    return bytes.size;
}

mr_reasoning mr_prelude_begin(const mr_vocab *vocab, const mr_tokens *prompt, bool is_chat) {
    const mr_reasoning reasoning = mr_reasoning_begin(vocab, prompt->ids, prompt->count);
    return is_chat || reasoning.phase == MR_THINKING ? reasoning : (mr_reasoning){0};
}

bool mr_prelude_is_over(const mr_reasoning *reasoning, const mr_vocab *vocab, const int32_t *tokens,
                        int count) {
    if (reasoning->phase != MR_HAS_THOUGHT) return reasoning->phase == MR_ANSWERING;
    size_t n_line_ends = 0;
    while (count > 0 && tokens[count - 1] != reasoning->close_token)
        n_line_ends += line_ends_in(vocab, tokens[--count]);
    return n_line_ends >= BLANK_LINE;
}

bool mr_prelude_takes(const mr_reasoning *reasoning, const mr_vocab *vocab, int32_t token) {
    return reasoning->phase == MR_MAY_THINK ? token == reasoning->open_token : line_ends_in(vocab, token) > 0;
}
