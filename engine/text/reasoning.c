#include "engine/text/reasoning.h"

#include "base/utf8.h"

static int32_t find_tag(const mr_vocab *vocab, mr_str text) {
    int32_t id = mr_vocab_find(vocab, text);
    return id != MR_NO_TOKEN && vocab->types[id] != MR_TOKEN_NORMAL ? id : MR_NO_TOKEN;
}

static mr_str skip_line_ends(mr_str text) {
    while (text.size > 0 && text.data[0] == '\n') text = (mr_str){text.data + 1, text.size - 1};
    return text;
}

mr_reasoning mr_reasoning_begin(const mr_vocab *vocab, const int32_t *prompt, size_t n_prompt) {
    mr_reasoning reasoning = {.open_token = find_tag(vocab, MR_STR("<think>")),
                              .close_token = find_tag(vocab, MR_STR("</think>"))};
    if (reasoning.open_token == MR_NO_TOKEN || reasoning.close_token == MR_NO_TOKEN) return reasoning;
    while (n_prompt > 0 && skip_line_ends(mr_vocab_bytes(vocab, prompt[n_prompt - 1])).size == 0) n_prompt--;
    int32_t last = n_prompt > 0 ? prompt[n_prompt - 1] : MR_NO_TOKEN;
    reasoning.has_thought = last == reasoning.open_token;
    reasoning.phase = reasoning.has_thought ? MR_THINKING : MR_MAY_THINK;
    if (last == reasoning.close_token) reasoning.phase = MR_HAS_THOUGHT;
    return reasoning;
}

void mr_reasoning_free(mr_reasoning *reasoning) {
    mr_buf_free(&reasoning->thought);
}

mr_str mr_reasoning_add(mr_reasoning *reasoning, int32_t token, mr_str bytes) {
    if (reasoning->phase == MR_ANSWERING) return bytes;
    if (reasoning->phase != MR_THINKING &&
        (reasoning->phase != MR_MAY_THINK || token != reasoning->open_token)) {
        bytes = skip_line_ends(bytes);
        if (bytes.size > 0) reasoning->phase = MR_ANSWERING;
        return bytes;
    }
    reasoning->has_thought = true;
    reasoning->phase = token == reasoning->close_token ? MR_HAS_THOUGHT : MR_THINKING;
    /* Some models open the thought again, after their template did. */
    bool is_first = reasoning->thought.size == 0;
    if (token != reasoning->close_token && !(is_first && token == reasoning->open_token)) {
        mr_buf_add_str(&reasoning->thought, is_first ? skip_line_ends(bytes) : bytes);
    }
    return MR_STR("");
}

mr_str mr_reasoning_thought(const mr_reasoning *reasoning) {
    if (!reasoning->has_thought) return (mr_str){0};
    mr_str thought = mr_buf_str(&reasoning->thought);
    while (thought.size > 0 && thought.data[thought.size - 1] == '\n') thought.size--;
    mr_buf text = {0};
    mr_utf8_repair(&text, thought);
    return mr_buf_take(&text);
}
