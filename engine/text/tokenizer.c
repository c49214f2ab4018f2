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
#include "engine/text/wordpiece.h"

/* Which of SentencePiece's pieces of text get a space before them. */
typedef enum {
    SPACE_NEVER,
    SPACE_FIRST,  /* the one that starts the text, unless it has one */
    SPACE_ALWAYS, /* each, unless it has one */
    SPACE_ADDED,  /* each */
} space_rule;

struct mr_tokenizer {
    mr_vocab vocab;
    mr_specials *specials;
    mr_splitter *splitter; /* NULL but for byte-level BPE */
    mr_bpe *bpe;           /* NULL for WordPiece */
    mr_wordpiece wordpiece;
    space_rule space;
    int32_t roles[MR_TOKEN_ROLES];
    bool add_bos, add_eos, whole_words;
    uint64_t hash;
};

/* ---- Creation ---- */

static bool read_space_rule(mr_tokenizer *tokenizer, const mr_tokenizer_spec *spec, mr_error *err) {
    static const char *const schemes[] = {
        [SPACE_NEVER] = "never", [SPACE_FIRST] = "first", [SPACE_ALWAYS] = "always"};
    mr_str scheme = spec->prepend_scheme;
    tokenizer->space = spec->add_space_prefix ? SPACE_ADDED : SPACE_NEVER;
    if (!scheme.data) return true;
    for (size_t i = 0; i < MR_COUNT(schemes); i++) {
        tokenizer->space = (space_rule)i;
        if (mr_str_is(scheme, schemes[i])) return true;
    }
    return mr_fail(
        err, MR_BAD_INPUT,
        "the tokenizer's prepend_scheme \"%.*s\" is not supported: use a model with first, always or never",
        (int)MR_MIN(scheme.size, 100), scheme.data);
}

static bool read_kind(mr_tokenizer *tokenizer, const mr_tokenizer_spec *spec, mr_error *err) {
    mr_str model = spec->model;
    tokenizer->add_bos = !spec->has_add_bos || spec->add_bos;
    tokenizer->add_eos = spec->add_eos;
    if (mr_str_is(model, "gpt2")) {
        tokenizer->vocab.kind = MR_BYTE_LEVEL;
        tokenizer->splitter = mr_splitter_create(spec->pre, err);
        if (!tokenizer->splitter) return false;
        mr_splitter_traits traits = mr_splitter_traits_of(tokenizer->splitter);
        tokenizer->whole_words = traits.whole_words;
        if (!spec->has_add_bos) tokenizer->add_bos = traits.adds_bos;
        return true;
    }
    if (mr_str_is(model, "llama")) {
        tokenizer->vocab.kind = MR_SENTENCEPIECE;
        return read_space_rule(tokenizer, spec, err);
    }
    if (mr_str_is(model, "bert")) {
        tokenizer->vocab.kind = MR_WORDPIECE;
        tokenizer->add_bos = tokenizer->add_eos = true;
        return true;
    }
    if (!model.data) return mr_fail(err, MR_BAD_INPUT, "the model has no tokenizer (tokenizer.ggml.model)");
    return mr_fail(err, MR_BAD_INPUT,
                   "the tokenizer \"%.*s\" is not supported: use a model with byte-level BPE (\"gpt2\"), "
                   "SentencePiece BPE (\"llama\") or WordPiece (\"bert\")",
                   (int)MR_MIN(model.size, 100), model.data);
}

/* Gemma has an ordinary "<s>". WordPiece could never make one such as "[CLS]" from text. */
static int32_t find_usual(const mr_vocab *vocab, const char *name) {
    int32_t id = mr_vocab_find(vocab, mr_str_of(name));
    return id != MR_NO_TOKEN && (vocab->kind == MR_WORDPIECE || vocab->types[id] == MR_TOKEN_CONTROL)
               ? id
               : MR_NO_TOKEN;
}

/* A model may end its answers at a line break, say. As a control token, that could not be in a message. */
static bool is_ordinary_text(const mr_vocab *vocab, int32_t id) {
    mr_str text = mr_vocab_bytes(vocab, id);
    bool is_bracketed = text.size > 2 && (text.data[0] == '<' || text.data[0] == '[');
    return vocab->kind != MR_WORDPIECE && vocab->types[id] == MR_TOKEN_NORMAL && !is_bracketed;
}

/* Makes `id` a control token, unless it is ordinary text. Where the file gives none, the token called `usual`
 * has the role, if any. */
static bool read_role(mr_vocab *vocab, const char *role, int64_t id, const char *usual, int32_t *out,
                      mr_error *err) {
    if (id == MR_NO_TOKEN && usual) id = find_usual(vocab, usual);
    if (id < MR_NO_TOKEN || id >= vocab->size) {
        return mr_fail(err, MR_BAD_INPUT, "its %s token is %" PRId64 ", but it has %d tokens", role, id,
                       vocab->size);
    }
    *out = (int32_t)id;
    if (id == MR_NO_TOKEN) return true;
    if (vocab->types[id] == MR_TOKEN_BYTE || !mr_utf8_is_valid(mr_vocab_bytes(vocab, *out))) {
        return mr_fail(err, MR_BAD_INPUT, "its %s token is part of a character", role);
    }
    if (!is_ordinary_text(vocab, *out)) vocab->types[id] = MR_TOKEN_CONTROL;
    return true;
}

static bool read_roles(mr_tokenizer *tokenizer, const mr_tokenizer_spec *spec, mr_error *err) {
    static const char *const names[MR_TOKEN_ROLES] = {"BOS", "EOS", "end-of-turn", "end-of-message"};
    static const char *const usual[][MR_TOKEN_ROLES] = {
        [MR_SENTENCEPIECE] = {"<s>", "</s>"}, [MR_WORDPIECE] = {"[CLS]", "[SEP]"}};
    mr_vocab *vocab = &tokenizer->vocab;
    for (int role = 0; role < MR_TOKEN_ROLES; role++) {
        if (!read_role(vocab, names[role], spec->roles[role], usual[vocab->kind][role],
                       &tokenizer->roles[role], err))
            return false;
    }
    /* Phi-3 lists the partner of its control token <s> as added text. */
    int32_t closer = mr_vocab_find(vocab, MR_STR("</s>"));
    if (closer != MR_NO_TOKEN && vocab->types[closer] == MR_TOKEN_ADDED &&
        find_usual(vocab, "<s>") != MR_NO_TOKEN)
        vocab->types[closer] = MR_TOKEN_CONTROL;
    bool has_bos = tokenizer->roles[MR_ROLE_BOS] != MR_NO_TOKEN;
    bool has_eos = tokenizer->roles[MR_ROLE_EOS] != MR_NO_TOKEN;
    if ((tokenizer->add_bos && !has_bos) || (tokenizer->add_eos && !has_eos)) {
        return mr_fail(err, MR_BAD_INPUT, "it adds a BOS or EOS token to each text, but does not say which");
    }
    return true;
}

static bool read_strips(mr_tokenizer *tokenizer, mr_token_list list, unsigned side, mr_error *err) {
    for (size_t i = 0; i < list.count; i++) {
        if (list.ids[i] < 0 || list.ids[i] >= tokenizer->vocab.size) {
            return mr_fail(err, MR_BAD_INPUT, "it strips white space beside token %d, but has %d tokens",
                           list.ids[i], tokenizer->vocab.size);
        }
        mr_specials_strip(tokenizer->specials, list.ids[i], side);
    }
    return true;
}

static bool read_wordpiece(mr_tokenizer *tokenizer, const mr_tokenizer_spec *spec, mr_error *err) {
    int32_t unknown = MR_NO_TOKEN;
    if (!read_role(&tokenizer->vocab, "unknown", spec->unknown, "[UNK]", &unknown, err)) return false;
    tokenizer->wordpiece = mr_wordpiece_of(&tokenizer->vocab, unknown, spec->lowercase, spec->strip_accents);
    return unknown != MR_NO_TOKEN || mr_fail(err, MR_BAD_INPUT, "it has no token for unknown words");
}

static bool read_bpe(mr_tokenizer *tokenizer, const mr_tokenizer_spec *spec, mr_error *err) {
    bool by_score = tokenizer->vocab.kind == MR_SENTENCEPIECE && spec->n_merges == 0;
    if (by_score && spec->n_scores != spec->n_tokens) {
        return mr_fail(err, MR_BAD_INPUT, "it has %zu tokens but %zu scores", spec->n_tokens, spec->n_scores);
    }
    tokenizer->bpe =
        mr_bpe_create(&tokenizer->vocab, spec->merges, spec->n_merges, by_score ? spec->scores : NULL, err);
    return tokenizer->bpe != NULL;
}

static bool read_vocabulary(mr_tokenizer *tokenizer, const mr_tokenizer_spec *spec, mr_error *err) {
    mr_vocab *vocab = &tokenizer->vocab;
    if (spec->types && spec->n_types != spec->n_tokens) {
        return mr_fail(err, MR_BAD_INPUT, "it has %zu tokens but %zu token types", spec->n_tokens,
                       spec->n_types);
    }
    if (!mr_vocab_init(vocab, vocab->kind, spec->tokens, spec->types, spec->n_tokens, err)) return false;
    if (!read_roles(tokenizer, spec, err)) return false;
    if (!(vocab->kind == MR_WORDPIECE ? read_wordpiece : read_bpe)(tokenizer, spec, err)) return false;
    tokenizer->specials = mr_specials_create(vocab);
    return read_strips(tokenizer, spec->strip_left, MR_STRIPS_LEFT, err) &&
           read_strips(tokenizer, spec->strip_right, MR_STRIPS_RIGHT, err);
}

static uint64_t hash_all(const mr_tokenizer *tokenizer, mr_str pre) {
    const mr_vocab *vocab = &tokenizer->vocab;
    const mr_wordpiece *wordpiece = &tokenizer->wordpiece;
    const int32_t settings[] = {(int32_t)vocab->kind,      tokenizer->add_bos, tokenizer->add_eos,
                                (int32_t)tokenizer->space, wordpiece->unknown, wordpiece->lowercase,
                                wordpiece->strip_accents};
    uint64_t hash = mr_hash(0, settings, sizeof settings);
    if (tokenizer->splitter) hash = mr_hash(hash, pre.data, pre.size);
    hash = mr_hash(hash, vocab->bytes.data, vocab->bytes.size);
    hash = mr_hash(hash, vocab->starts, (size_t)vocab->size * sizeof *vocab->starts);
    hash = mr_hash(hash, vocab->types, (size_t)vocab->size);
    hash = mr_hash(hash, tokenizer->roles, sizeof tokenizer->roles);
    hash = mr_specials_hash(tokenizer->specials, hash);
    return tokenizer->bpe ? mr_bpe_hash(tokenizer->bpe, hash) : hash;
}

mr_tokenizer *mr_tokenizer_create(const mr_tokenizer_spec *spec, mr_error *err) {
    mr_tokenizer *tokenizer = mr_alloc(1, sizeof *tokenizer);
    bool ok = read_kind(tokenizer, spec, err) &&
              (read_vocabulary(tokenizer, spec, err) ||
               mr_fail_in(err, "the vocabulary is corrupt, so download or convert the model again"));
    if (!ok) {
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
    mr_buf sentence;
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

static void encode_sentence(encoding *job, mr_str text, bool is_first) {
    space_rule rule = job->tokenizer->space;
    mr_buf *sentence = &job->sentence;
    mr_buf_truncate(sentence, 0);
    mr_buf_add_byte(sentence, ' ');
    mr_vocab_add_unescaped(sentence, text);
    bool wants_one = rule == SPACE_ALWAYS || (rule == SPACE_FIRST && is_first);
    size_t skipped = !(rule == SPACE_ADDED || (wants_one && sentence->data[1] != ' '));
    encode_word(job, (mr_str){sentence->data + skipped, sentence->size - skipped});
}

/* The text between two control or added tokens. */
static bool encode_piece(encoding *job, mr_str text, bool is_first, mr_error *err) {
    const mr_tokenizer *tokenizer = job->tokenizer;
    switch (tokenizer->vocab.kind) {
    case MR_BYTE_LEVEL: return mr_splitter_run(tokenizer->splitter, text, encode_word, job, err);
    case MR_SENTENCEPIECE: encode_sentence(job, text, is_first); break;
    case MR_WORDPIECE: mr_wordpiece_encode(&tokenizer->wordpiece, text, job->out); break;
    }
    return true;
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
        ok = plain.size == 0 || encode_piece(&job, plain, at == 0, err);
        if (next.token != MR_NO_TOKEN) mr_tokens_add(out, next.token);
        at = next.end;
        next = mr_specials_find(tokenizer->specials, text, at, controls);
    }
    mr_bpe_scratch_free(&job.scratch);
    mr_buf_free(&job.sentence);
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

bool mr_tokenizer_adds_bos(const mr_tokenizer *tokenizer) {
    return tokenizer->add_bos;
}

bool mr_tokenizer_adds_space(const mr_tokenizer *tokenizer) {
    return tokenizer->space != SPACE_NEVER;
}

bool mr_tokenizer_ends_generation(const mr_tokenizer *tokenizer, int32_t token) {
    /* A file names one EOS, where many models have several. Spelling alone is not enough: Qwen has an
     * ordinary token "</s>". */
    static const char *const enders[] = {
        "<|eot_id|>", "<|eom_id|>",    "<|end_of_text|>", "<|im_end|>", "<|endoftext|>",
        "<|end|>",    "<end_of_turn>", "<eos>",           "</s>",       "<｜end▁of▁sentence｜>",
    };
    for (int role = MR_ROLE_EOS; role <= MR_ROLE_EOM; role++) {
        if (token == tokenizer->roles[role]) return true;
    }
    if (tokenizer->vocab.types[token] != MR_TOKEN_CONTROL) return false;
    for (size_t i = 0; i < MR_COUNT(enders); i++) {
        if (mr_str_is(mr_vocab_bytes(&tokenizer->vocab, token), enders[i])) return true;
    }
    return false;
}

uint64_t mr_tokenizer_hash(const mr_tokenizer *tokenizer) {
    return tokenizer->hash;
}
