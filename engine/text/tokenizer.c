#include "engine/text/tokenizer.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/utf8.h"
#include "engine/text/bpe.h"
#include "engine/text/specials.h"
#include "engine/text/splitter.h"

struct mr_tokenizer {
    mr_vocab vocab;
    mr_specials *specials;
    mr_splitter *splitter;
    mr_bpe *bpe;
    int32_t roles[MR_TOKEN_ROLES];
    bool add_bos, add_eos, whole_words;
    uint64_t hash;
};

/* ---- Creation ---- */

static bool check_model(mr_str model, mr_error *err) {
    if (mr_str_is(model, "gpt2")) return true;
    if (!model.data) return mr_fail(err, MR_BAD_INPUT, "the model has no tokenizer (tokenizer.ggml.model)");
    const char *kind = "";
    if (mr_str_is(model, "llama")) kind = " (SentencePiece)";
    if (mr_str_is(model, "bert")) kind = " (WordPiece)";
    return mr_fail(err, MR_BAD_INPUT,
                   "the tokenizer \"%.*s\"%s is not supported: use a model with byte-level BPE (\"gpt2\")",
                   (int)MR_MIN(model.size, 100), model.data, kind);
}

static bool read_roles(mr_tokenizer *tokenizer, const mr_tokenizer_spec *spec, mr_error *err) {
    static const char *const names[MR_TOKEN_ROLES] = {"BOS", "EOS", "end-of-turn", "end-of-message"};
    mr_vocab *vocab = &tokenizer->vocab;
    for (int role = 0; role < MR_TOKEN_ROLES; role++) {
        int64_t id = spec->roles[role];
        if (id < MR_NO_TOKEN || id >= vocab->size) {
            return mr_fail(err, MR_BAD_INPUT, "its %s token is %" PRId64 ", but it has %d tokens",
                           names[role], id, vocab->size);
        }
        tokenizer->roles[role] = (int32_t)id;
        if (id == MR_NO_TOKEN) continue;
        if (!mr_utf8_is_valid(mr_vocab_bytes(vocab, (int32_t)id))) {
            return mr_fail(err, MR_BAD_INPUT, "its %s token is part of a character", names[role]);
        }
        vocab->types[id] = MR_TOKEN_CONTROL;
    }
    bool has_bos = tokenizer->roles[MR_ROLE_BOS] != MR_NO_TOKEN;
    bool has_eos = tokenizer->roles[MR_ROLE_EOS] != MR_NO_TOKEN;
    if ((tokenizer->add_bos && !has_bos) || (tokenizer->add_eos && !has_eos)) {
        return mr_fail(err, MR_BAD_INPUT, "it adds a BOS or EOS token to each text, but does not say which");
    }
    return true;
}

static bool read_vocabulary(mr_tokenizer *tokenizer, const mr_tokenizer_spec *spec, mr_error *err) {
    if (spec->types && spec->n_types != spec->n_tokens) {
        return mr_fail(err, MR_BAD_INPUT, "it has %zu tokens but %zu token types", spec->n_tokens,
                       spec->n_types);
    }
    if (!mr_vocab_init(&tokenizer->vocab, spec->tokens, spec->types, spec->n_tokens, err)) return false;
    if (!read_roles(tokenizer, spec, err)) return false;
    tokenizer->specials = mr_specials_create(&tokenizer->vocab);
    tokenizer->bpe = mr_bpe_create(&tokenizer->vocab, spec->merges, spec->n_merges, err);
    return tokenizer->bpe != NULL;
}

static uint64_t hash_all(const mr_tokenizer *tokenizer, mr_str pre) {
    const mr_vocab *vocab = &tokenizer->vocab;
    uint64_t hash = mr_hash((uint64_t)tokenizer->add_bos << 1 | tokenizer->add_eos, pre.data, pre.size);
    hash = mr_hash(hash, vocab->bytes.data, vocab->bytes.size);
    hash = mr_hash(hash, vocab->starts, (size_t)vocab->size * sizeof *vocab->starts);
    hash = mr_hash(hash, vocab->types, (size_t)vocab->size);
    hash = mr_hash(hash, tokenizer->roles, sizeof tokenizer->roles);
    return mr_bpe_hash(tokenizer->bpe, hash);
}

mr_tokenizer *mr_tokenizer_create(const mr_tokenizer_spec *spec, mr_error *err) {
    mr_splitter *splitter = check_model(spec->model, err) ? mr_splitter_create(spec->pre, err) : NULL;
    if (!splitter) return NULL;
    mr_splitter_traits traits = mr_splitter_traits_of(splitter);
    mr_tokenizer *tokenizer = mr_alloc(1, sizeof *tokenizer);
    tokenizer->splitter = splitter;
    tokenizer->whole_words = traits.whole_words;
    tokenizer->add_bos = spec->has_add_bos ? spec->add_bos : traits.adds_bos;
    tokenizer->add_eos = spec->add_eos;
    if (!read_vocabulary(tokenizer, spec, err)) {
        mr_error_prefix(err, "the vocabulary is corrupt, so download or convert the model again");
        mr_tokenizer_destroy(tokenizer);
        return NULL;
    }
    tokenizer->hash = hash_all(tokenizer, spec->pre);
    return tokenizer;
}

void mr_tokenizer_destroy(mr_tokenizer *tokenizer) {
    if (!tokenizer) return;
    mr_bpe_destroy(tokenizer->bpe);
    mr_splitter_destroy(tokenizer->splitter);
    mr_specials_destroy(tokenizer->specials);
    mr_vocab_free(&tokenizer->vocab);
    free(tokenizer);
}

/* ---- Encoding ---- */

typedef struct {
    const mr_tokenizer *tokenizer;
    mr_bpe_scratch scratch;
    mr_tokens *out;
} encoding;

static void warn_once_of_missing(int byte) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&warned)) return;
    mr_log(MR_LOG_WARNING,
           "the model has no token for the byte 0x%02X: such bytes are left out of prompts, as Hugging "
           "Face's tokenizer leaves them out",
           (unsigned)byte);
}

static void encode_word(void *context, mr_str word) {
    encoding *job = context;
    const mr_tokenizer *tokenizer = job->tokenizer;
    int32_t whole = tokenizer->whole_words ? mr_vocab_find(&tokenizer->vocab, word) : MR_NO_TOKEN;
    if (whole != MR_NO_TOKEN && tokenizer->vocab.types[whole] == MR_TOKEN_NORMAL) {
        mr_tokens_add(job->out, whole);
        return;
    }
    int left_out = mr_bpe_encode(tokenizer->bpe, word, &job->scratch, job->out);
    if (left_out >= 0) warn_once_of_missing(left_out);
}

static bool check_text(mr_str text, mr_error *err) {
    if (text.size > MR_MAX_TEXT_BYTES) {
        return mr_fail(err, MR_JOB_TOO_LONG, "the text is longer than the limit of %d bytes: split it",
                       MR_MAX_TEXT_BYTES);
    }
    size_t valid = mr_utf8_valid_size(text);
    return valid == text.size ||
           mr_fail(err, MR_BAD_JOB, "the text is not valid UTF-8 at byte %zu: save it as UTF-8", valid);
}

bool mr_tokenizer_encode(const mr_tokenizer *tokenizer, mr_marked text, unsigned flags, mr_tokens *out,
                         mr_error *err) {
    if (!check_text(mr_marked_str(text), err)) return false;
    bool controls = flags & MR_ENCODE_CONTROLS;
    mr_special_match next = mr_specials_find(tokenizer->specials, text, 0, controls);
    int32_t bos = tokenizer->roles[MR_ROLE_BOS];
    if ((flags & MR_ENCODE_BOS) && tokenizer->add_bos && !(next.start == 0 && next.token == bos)) {
        mr_tokens_add(out, bos);
    }

    encoding job = {.tokenizer = tokenizer, .out = out};
    bool ok = true;
    for (size_t at = 0; ok && at < text.size;) {
        mr_str plain = {text.data + at, next.start - at};
        ok = plain.size == 0 || mr_splitter_run(tokenizer->splitter, plain, encode_word, &job, err);
        if (next.token != MR_NO_TOKEN) mr_tokens_add(out, next.token);
        at = next.end;
        next = mr_specials_find(tokenizer->specials, text, at, controls);
    }
    mr_bpe_scratch_free(&job.scratch);
    if ((flags & MR_ENCODE_EOS) && tokenizer->add_eos) mr_tokens_add(out, tokenizer->roles[MR_ROLE_EOS]);
    return ok;
}

/* ---- Tokens ---- */

const mr_vocab *mr_tokenizer_vocab(const mr_tokenizer *tokenizer) {
    return &tokenizer->vocab;
}

int32_t mr_tokenizer_role(const mr_tokenizer *tokenizer, mr_token_role role) {
    return tokenizer->roles[role];
}

bool mr_tokenizer_ends_generation(const mr_tokenizer *tokenizer, int32_t token) {
    /* A file names one EOS, where many models have several. Spelling alone is not enough: Qwen has an
     * ordinary token "</s>". */
    static const char *const enders[] = {
        "<|eot_id|>", "<|eom_id|>",    "<|end_of_text|>", "<|im_end|>", "<|endoftext|>",
        "<|end|>",    "<end_of_turn>", "<eos>",           "</s>",       "<｜end▁of▁sentence｜>",
    };
    if (tokenizer->vocab.types[token] != MR_TOKEN_CONTROL) return false;
    for (int role = MR_ROLE_EOS; role <= MR_ROLE_EOM; role++) {
        if (token == tokenizer->roles[role]) return true;
    }
    for (size_t i = 0; i < MR_COUNT(enders); i++) {
        if (mr_str_is(mr_vocab_bytes(&tokenizer->vocab, token), enders[i])) return true;
    }
    return false;
}

uint64_t mr_tokenizer_hash(const mr_tokenizer *tokenizer) {
    return tokenizer->hash;
}
