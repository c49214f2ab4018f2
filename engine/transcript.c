#include "engine/transcript.h"

#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"

/* Of several stop strings that one token completes, the one that starts first counts. */
static void cut_at_stop(mr_transcript *transcript, size_t old_size) {
    mr_str text = mr_buf_str(&transcript->text);
    size_t size = text.size;
    for (size_t i = 0; i < transcript->n_stops; i++) {
        mr_str stop = transcript->stops[i];
        size_t from = old_size - MR_MIN(old_size, stop.size - 1);
        const char *found = memmem(text.data + from, text.size - from, stop.data, stop.size);
        if (found) size = MR_MIN(size, (size_t)(found - text.data));
    }
    transcript->ended = size < text.size;
    mr_buf_truncate(&transcript->text, size);
}

bool mr_transcript_add(mr_transcript *transcript, mr_str bytes) {
    mr_buf *unsettled = &transcript->unsettled;
    mr_buf_add_str(unsettled, bytes);
    size_t settled = mr_utf8_settled_size(mr_buf_str(unsettled)), old_size = transcript->text.size;
    mr_utf8_repair(&transcript->text, (mr_str){unsettled->data, settled});
    memmove(unsettled->data, unsettled->data + settled, unsettled->size - settled);
    mr_buf_truncate(unsettled, unsettled->size - settled);
    cut_at_stop(transcript, old_size);
    return !transcript->ended;
}

void mr_transcript_begin_reply(mr_transcript *transcript, const mr_tokenizer *tokenizer,
                               const mr_tokens *prompt) {
    transcript->reasoning = mr_reasoning_begin(mr_tokenizer_vocab(tokenizer), prompt->ids, prompt->count);
    transcript->drops_space = mr_tokenizer_adds_space(tokenizer);
}

bool mr_transcript_add_token(mr_transcript *transcript, int32_t token, mr_str bytes) {
    bytes = mr_reasoning_add(&transcript->reasoning, token, bytes);
    if (transcript->drops_space && bytes.size > 0) {
        transcript->drops_space = false;
        if (bytes.data[0] == ' ') bytes = (mr_str){bytes.data + 1, bytes.size - 1};
    }
    return mr_transcript_add(transcript, bytes);
}

void mr_transcript_end(mr_transcript *transcript) {
    if (!transcript->ended) mr_utf8_repair(&transcript->text, mr_buf_str(&transcript->unsettled));
    transcript->ended = true;
}

static bool may_start_stop(const mr_transcript *transcript, mr_str tail) {
    for (size_t i = 0; i < transcript->n_stops; i++) {
        mr_str stop = transcript->stops[i];
        if (tail.size < stop.size && memcmp(tail.data, stop.data, tail.size) == 0) return true;
    }
    return false;
}

mr_str mr_transcript_stream(mr_transcript *transcript) {
    mr_str text = mr_buf_str(&transcript->text);
    size_t start = transcript->n_streamed, end = transcript->ended ? text.size : start;
    while (end < text.size && !may_start_stop(transcript, (mr_str){text.data + end, text.size - end})) end++;
    transcript->n_streamed = end;
    return (mr_str){text.data + start, end - start};
}

void mr_transcript_free(mr_transcript *transcript) {
    mr_buf_free(&transcript->text);
    mr_buf_free(&transcript->unsettled);
    mr_reasoning_free(&transcript->reasoning);
}
