#include "engine/model/hf_vocabulary.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "engine/model/json_file.h"

enum { TOKEN_NORMAL = 1, TOKEN_UNKNOWN, TOKEN_CONTROL, TOKEN_USER_DEFINED, TOKEN_UNUSED, TOKEN_BYTE };
enum { STRIPS_LEFT = 1, STRIPS_RIGHT = 2 };

#define ESCAPED_SPACE "▁"

/* ---- Reading ---- */

static bool set_token(mr_hf_vocabulary *v, const json_t *id_json, mr_str text, int32_t type, mr_error *err) {
    int64_t id = 0;
    if (!mr_json_whole(id_json, v->n_tokens - 1, &id)) {
        return mr_fail(err, MR_BAD_INPUT, "token \"%s\" has no id below the model's vocab_size, %d",
                       text.data, v->n_tokens);
    }
    if (!v->tokens[id].data) v->tokens[id] = mr_str_copy(text);
    if (!mr_str_equal(v->tokens[id], text)) {
        return mr_fail(err, MR_BAD_INPUT, "id %d is given to both \"%s\" and \"%s\"", (int)id,
                       v->tokens[id].data, text.data);
    }
    if (v->types[id] != TOKEN_CONTROL) v->types[id] = type;
    return true;
}

static bool is_wrapped(mr_str text, mr_str open, mr_str close) {
    return text.size >= open.size + close.size && memcmp(text.data, open.data, open.size) == 0 &&
           memcmp(text.data + text.size - close.size, close.data, close.size) == 0;
}

/* Some models leave their role markers unmarked. As control tokens, a message's text cannot forge them. */
static bool looks_special(mr_str text) {
    return is_wrapped(text, MR_STR("<|"), MR_STR("|>")) || is_wrapped(text, MR_STR("<｜"), MR_STR("｜>"));
}

/* GGUF's added tokens are found in the text as it came, not as it is after a normalizer. */
static bool check_added(const mr_hf_vocabulary *v, const json_t *token, bool is_control, mr_error *err) {
    const mr_hf_pipeline *pipeline = &v->pipeline;
    bool text_changes =
        pipeline->kind == MR_HF_WORDPIECE || (pipeline->adds_space && !pipeline->prepend_scheme);
    return mr_json_require_unset(token, "single_word", err) &&
           (is_control || !text_changes || mr_json_require_unset(token, "normalized", err));
}

bool mr_hf_vocabulary_add(mr_hf_vocabulary *vocabulary, const json_t *id, const json_t *token,
                          mr_error *err) {
    mr_str text = mr_json_text(json_object_get(token, "content"));
    if (!text.data) return mr_fail(err, MR_BAD_INPUT, "an added token has no content");
    int64_t place = 0;
    if (mr_json_whole(id, INT32_MAX, &place) && place >= vocabulary->n_tokens) return true;

    bool is_control = json_is_true(json_object_get(token, "special")) || looks_special(text);
    if (!set_token(vocabulary, id, text, is_control ? TOKEN_CONTROL : TOKEN_USER_DEFINED, err)) return false;
    vocabulary->strips[place] = (json_is_true(json_object_get(token, "lstrip")) ? STRIPS_LEFT : 0) |
                                (json_is_true(json_object_get(token, "rstrip")) ? STRIPS_RIGHT : 0);
    return check_added(vocabulary, token, is_control, err) || mr_fail_in(err, "token \"%s\"", text.data);
}

static bool read_added(mr_hf_vocabulary *v, const json_t *added, mr_error *err) {
    size_t n_left_out = 0;
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i), *id = json_object_get(token, "id");
        if (!mr_hf_vocabulary_add(v, id, token, err)) return false;
        if (json_number_value(id) < v->n_tokens || n_left_out++) continue;
        mr_log(MR_LOG_WARNING,
               "the model has %d embeddings, so \"%.100s\" and any later added tokens are plain text to it",
               v->n_tokens, json_string_value(json_object_get(token, "content")));
    }
    return true;
}

bool mr_hf_vocabulary_read(mr_hf_vocabulary *vocabulary, const json_t *tokenizer, int n_tokens,
                           mr_error *err) {
    *vocabulary = (mr_hf_vocabulary){
        .model = json_object_get(tokenizer, "model"),
        .n_tokens = n_tokens,
        .tokens = mr_alloc((size_t)n_tokens, sizeof *vocabulary->tokens),
        .types = mr_alloc((size_t)n_tokens, sizeof *vocabulary->types),
        .strips = mr_alloc((size_t)n_tokens, 1),
    };
    if (!mr_hf_pipeline_recognize(tokenizer, &vocabulary->pipeline, err)) return false;
    json_t *ids = json_object_get(vocabulary->model, "vocab"), *id = NULL;
    const char *text = NULL;
    if (json_object_size(ids) == 0) return mr_fail(err, MR_BAD_INPUT, "model.vocab is missing");
    json_object_foreach(ids, text, id) {
        if (!set_token(vocabulary, id, mr_str_of(text), TOKEN_NORMAL, err)) return false;
    }
    return read_added(vocabulary, json_object_get(tokenizer, "added_tokens"), err);
}

void mr_hf_vocabulary_free(mr_hf_vocabulary *vocabulary) {
    for (int id = 0; id < vocabulary->n_tokens; id++) mr_str_free(&vocabulary->tokens[id]);
    free(vocabulary->tokens);
    free(vocabulary->types);
    free(vocabulary->strips);
}

/* ---- Tokens ---- */

static int32_t gguf_type(const mr_hf_vocabulary *v, int id) {
    mr_str text = v->tokens[id];
    if (!text.data) return TOKEN_UNUSED;
    if (v->pipeline.kind != MR_HF_SENTENCEPIECE) return v->types[id];
    if (mr_str_equal(text, mr_json_text(json_object_get(v->model, "unk_token")))) return TOKEN_UNKNOWN;
    bool is_byte = text.size == MR_STR("<0x00>").size && is_wrapped(text, MR_STR("<0x"), MR_STR(">"));
    return is_byte ? TOKEN_BYTE : v->types[id];
}

/* WordPiece marks the tokens that start a word, in place of those that go on with one. SentencePiece's added
 * tokens are looked for before spaces are escaped. */
static mr_str gguf_text(const mr_hf_vocabulary *v, int id) {
    const char *text = v->tokens[id].data;
    if (!text) return mr_str_of(mr_sprintf("[PAD%d]", id));
    if (v->pipeline.kind == MR_HF_WORDPIECE && v->types[id] == TOKEN_NORMAL) {
        bool goes_on = strncmp(text, "##", 2) == 0 && text[2];
        return mr_str_of(goes_on ? mr_strdup(text + 2) : mr_sprintf(ESCAPED_SPACE "%s", text));
    }
    if (v->pipeline.kind != MR_HF_SENTENCEPIECE || v->types[id] != TOKEN_USER_DEFINED)
        return mr_str_copy(v->tokens[id]);
    mr_buf spaced = {0};
    for (const char *found = NULL; (found = strstr(text, ESCAPED_SPACE));
         text = found + strlen(ESCAPED_SPACE)) {
        mr_buf_printf(&spaced, "%.*s ", (int)(found - text), text);
    }
    mr_buf_add_text(&spaced, text);
    return mr_buf_take(&spaced);
}

static void put_owned_strings(mr_gguf_writer *writer, const char *key, mr_str *strings, size_t count) {
    mr_gguf_put_strings(writer, key, strings, count);
    for (size_t i = 0; i < count; i++) mr_str_free(&strings[i]);
    free(strings);
}

static void put_tokens(const mr_hf_vocabulary *v, mr_gguf_writer *writer) {
    size_t count = (size_t)v->n_tokens;
    mr_str *texts = mr_alloc(count, sizeof *texts);
    int32_t *types = mr_alloc(count, sizeof *types);
    for (int id = 0; id < v->n_tokens; id++) {
        texts[id] = gguf_text(v, id);
        types[id] = gguf_type(v, id);
    }
    put_owned_strings(writer, "tokenizer.ggml.tokens", texts, count);
    mr_gguf_put_ints(writer, "tokenizer.ggml.token_type", types, count);
    free(types);
}

/* SentencePiece's list is written even if empty, since a file with none is read by Phi-3's rule. */
static void put_strips(const mr_hf_vocabulary *v, int side, const char *key, mr_gguf_writer *writer) {
    int32_t *ids = mr_alloc((size_t)v->n_tokens, sizeof *ids);
    size_t count = 0;
    for (int id = 0; id < v->n_tokens; id++) {
        if (v->strips[id] & side) ids[count++] = id;
    }
    if (count || (side == STRIPS_RIGHT && v->pipeline.kind == MR_HF_SENTENCEPIECE))
        mr_gguf_put_ints(writer, key, ids, count);
    free(ids);
}

/* ---- Merges ---- */

/* A merge is "a b", or in newer files ["a", "b"]. Absent if it is neither. */
static mr_str merge_text(const json_t *merge) {
    const char *left = json_string_value(json_array_get(merge, 0));
    const char *right = json_string_value(json_array_get(merge, 1));
    if (left && right && json_array_size(merge) == 2) return mr_str_of(mr_sprintf("%s %s", left, right));
    return mr_str_copy(mr_json_text(merge));
}

/* llama.cpp merges SentencePiece's tokens by score alone. The sooner a token is first made, the higher. */
static void put_scores(const mr_hf_vocabulary *v, const mr_str *merges, size_t count,
                       mr_gguf_writer *writer) {
    const json_t *ids = json_object_get(v->model, "vocab");
    float *scores = mr_alloc((size_t)v->n_tokens, sizeof *scores);
    for (int id = 0; id < v->n_tokens; id++) scores[id] = -(float)count;
    for (size_t rank = count; rank-- > 0;) {
        const char *text = merges[rank].data, *space = strchr(text, ' ');
        char *made = mr_sprintf("%.*s%s", (int)(space - text), text, space + 1);
        int64_t id = 0;
        if (mr_json_whole(json_object_get(ids, made), v->n_tokens - 1, &id)) scores[id] = -(float)rank;
        free(made);
    }
    mr_gguf_put_floats(writer, "tokenizer.ggml.scores", scores, (size_t)v->n_tokens);
    free(scores);
}

static bool put_merges(const mr_hf_vocabulary *v, mr_gguf_writer *writer, mr_error *err) {
    const json_t *list = json_object_get(v->model, "merges");
    size_t count = json_array_size(list), n_read = 0;
    mr_str *merges = mr_alloc(count, sizeof *merges);
    bool ok = json_is_array(list) || mr_fail(err, MR_BAD_INPUT, "model.merges is missing");
    for (; ok && n_read < count; n_read++) {
        mr_str text = merges[n_read] = merge_text(json_array_get(list, n_read));
        const char *space = text.data ? strchr(text.data, ' ') : NULL;
        if (!space || strchr(space + 1, ' '))
            ok = mr_fail(err, MR_BAD_INPUT, "merge %zu is not two tokens", n_read);
    }
    if (ok && v->pipeline.kind == MR_HF_SENTENCEPIECE) put_scores(v, merges, count, writer);
    put_owned_strings(writer, "tokenizer.ggml.merges", merges, n_read);
    return ok;
}

bool mr_hf_vocabulary_put(const mr_hf_vocabulary *vocabulary, mr_gguf_writer *writer, mr_error *err) {
    put_tokens(vocabulary, writer);
    put_strips(vocabulary, STRIPS_LEFT, "tokenizer.millrace.lstrip_token_ids", writer);
    put_strips(vocabulary, STRIPS_RIGHT, "tokenizer.millrace.rstrip_token_ids", writer);
    return vocabulary->pipeline.kind == MR_HF_WORDPIECE || put_merges(vocabulary, writer, err);
}
