/* A small vocabulary for tests. The token of each byte is that byte's value. */
#pragma once

#include <stdio.h>

#include "base/alloc.h"
#include "engine/text/tokenizer.h"
#include "tests/test.h"

enum {
    AB = 256,
    BC,
    ABC,
    AA,
    SPACE_A,
    SPACES,
    WHOLE,     /* "xyz", which no merge makes */
    FAKE_STOP, /* an ordinary "</s>" */
    BOS,
    EOS,
    IM_START,
    IM_END,
    USER,
    USER_LINE, /* begins with USER */
    THINK,     /* added, but not control */
    MARKER,    /* added, and spelled like a control token */
    PAD,
    N_TOKENS,
};

typedef struct {
    char alphabet[256][3];
    mr_str tokens[N_TOKENS], merges[7];
    int32_t types[N_TOKENS];
    mr_tokenizer_spec spec;
} toy_vocab;

static inline void toy_add_bytes(toy_vocab *toy) {
    for (int byte = 0, next = 0x100; byte < 256; byte++) {
        int code = (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : next++;
        char *text = toy->alphabet[byte];
        text[0] = (char)(code < 0x80 ? code : 0xC0 | code >> 6);
        text[1] = (char)(code < 0x80 ? 0 : 0x80 | (code & 0x3F));
        toy->tokens[byte] = mr_str_of(text);
    }
}

static inline void toy_init(toy_vocab *toy, const char *pre) {
    static const char *const words[N_TOKENS - AB] = {
        "ab",       "bc",         "abc",     "aa",         "Ġa",           "ĠĠ",
        "xyz",      "</s>",       "<bos>",   "<end>",      "<|im_start|>", "<|im_end|>",
        "<|user|>", "<|user|>\n", "<think>", "<｜User｜>", "[PAD]",
    };
    static const char *const merges[] = {"b c", "a b", "a bc", "ab c", "a a", "Ġ a", "Ġ Ġ"};
    *toy = (toy_vocab){0};
    toy_add_bytes(toy);
    for (int id = AB; id < N_TOKENS; id++) toy->tokens[id] = mr_str_of(words[id - AB]);
    for (int id = 0; id < N_TOKENS; id++) toy->types[id] = id < BOS ? MR_TOKEN_NORMAL : MR_TOKEN_CONTROL;
    toy->types[THINK] = toy->types[MARKER] = MR_TOKEN_ADDED;
    toy->types[PAD] = MR_TOKEN_UNUSED;
    for (size_t i = 0; i < MR_COUNT(merges); i++) toy->merges[i] = mr_str_of(merges[i]);
    toy->spec = (mr_tokenizer_spec){
        .model = MR_STR("gpt2"),
        .pre = mr_str_of(pre),
        .tokens = toy->tokens,
        .n_tokens = N_TOKENS,
        .types = toy->types,
        .n_types = N_TOKENS,
        .merges = toy->merges,
        .n_merges = MR_COUNT(merges),
        .roles = {BOS, EOS, MR_NO_TOKEN, MR_NO_TOKEN},
    };
}

/* Checks the tokens against a list of ids, and frees them. */
#define assert_ids(tokens, ...)                                                                              \
    do {                                                                                                     \
        const int32_t expected_[] = {__VA_ARGS__};                                                           \
        mr_tokens found_ = tokens;                                                                           \
        assert_int_equal(found_.count, MR_COUNT(expected_));                                                 \
        assert_memory_equal(found_.ids, expected_, sizeof expected_);                                        \
        free(found_.ids);                                                                                    \
    } while (0)
