#include "engine/model/hf_tokenizer.h"

#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "engine/model/hf_pipeline.h"
#include "engine/model/json_file.h"

enum { TOKEN_NORMAL = 1, TOKEN_CONTROL = 3, TOKEN_USER_DEFINED = 4, TOKEN_UNUSED = 5 };
enum { NO_TOKEN = -1 };

typedef struct {
    json_t *tokenizer, *settings, *config, *generation;
    mr_hf_pipeline pipeline;
    int n_tokens;
    mr_str *tokens; /* by id; owned */
    int32_t *types;
} vocabulary;

/* ---- Tokens and merges ---- */

static bool set_token(vocabulary *v, const json_t *id_json, mr_str text, int32_t type, mr_error *err) {
    int64_t id = 0;
    if (!text.data) return mr_fail(err, MR_BAD_INPUT, "an added token has no content");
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

static bool add_token(vocabulary *v, const json_t *id, const json_t *token, mr_error *err) {
    mr_str text = mr_json_text(json_object_get(token, "content"));
    bool is_control = json_is_true(json_object_get(token, "special")) || looks_special(text);
    if (!set_token(v, id, text, is_control ? TOKEN_CONTROL : TOKEN_USER_DEFINED, err)) return false;
    return (mr_json_require_unset(token, "lstrip", err) && mr_json_require_unset(token, "rstrip", err) &&
            mr_json_require_unset(token, "single_word", err)) ||
           mr_fail_in(err, "token \"%s\"", text.data);
}

static bool read_tokens(vocabulary *v, mr_error *err) {
    json_t *ids = json_object_get(json_object_get(v->tokenizer, "model"), "vocab"), *value = NULL;
    const char *text = NULL;
    if (json_object_size(ids) == 0) return mr_fail(err, MR_BAD_INPUT, "model.vocab is missing");
    json_object_foreach(ids, text, value) {
        if (!set_token(v, value, mr_str_of(text), TOKEN_NORMAL, err)) return false;
    }
    const json_t *added = json_object_get(v->tokenizer, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        if (!add_token(v, json_object_get(token, "id"), token, err)) return false;
    }
    return true;
}

/* tokenizer_config.json lists the added tokens again, and may add more. */
static bool read_settings(vocabulary *v, mr_error *err) {
    json_t *added = json_object_get(v->settings, "added_tokens_decoder"), *token = NULL;
    const char *key = NULL;
    json_object_foreach(added, key, token) {
        json_t *id = json_loads(key, JSON_DECODE_ANY, NULL);
        bool ok = add_token(v, id, token, err);
        json_decref(id);
        if (!ok) return false;
    }
    return mr_json_require_unset(v->settings, "add_prefix_space", err) &&
           mr_json_require_unset(v->settings, "split_special_tokens", err) &&
           mr_json_require_unset(v->settings, "auto_map", err);
}

static void put_tokens(vocabulary *v, mr_gguf_writer *writer) {
    for (int id = 0; id < v->n_tokens; id++) {
        if (v->tokens[id].data) continue;
        v->tokens[id] = mr_str_of(mr_sprintf("[PAD%d]", id));
        v->types[id] = TOKEN_UNUSED;
    }
    mr_gguf_put_string(writer, "tokenizer.ggml.model", MR_STR("gpt2"));
    mr_gguf_put_string(writer, "tokenizer.ggml.pre", mr_str_of(v->pipeline.name));
    if (v->pipeline.nfc) mr_gguf_put_bool(writer, "tokenizer.ggml.normalizer.nfc", true);
    mr_gguf_put_strings(writer, "tokenizer.ggml.tokens", v->tokens, (size_t)v->n_tokens);
    mr_gguf_put_ints(writer, "tokenizer.ggml.token_type", v->types, (size_t)v->n_tokens);
}

/* A merge is "a b", or in newer files ["a", "b"]. Absent if it is neither. */
static mr_str merge_text(const json_t *merge) {
    const char *left = json_string_value(json_array_get(merge, 0));
    const char *right = json_string_value(json_array_get(merge, 1));
    if (left && right && json_array_size(merge) == 2) return mr_str_of(mr_sprintf("%s %s", left, right));
    return mr_str_copy(mr_json_text(merge));
}

static bool put_merges(const vocabulary *v, mr_gguf_writer *writer, mr_error *err) {
    const json_t *list = json_object_get(json_object_get(v->tokenizer, "model"), "merges");
    size_t count = json_array_size(list);
    mr_str *merges = mr_alloc(count, sizeof *merges);
    bool ok = json_is_array(list) || mr_fail(err, MR_BAD_INPUT, "model.merges is missing");
    for (size_t i = 0; ok && i < count; i++) {
        merges[i] = merge_text(json_array_get(list, i));
        const char *space = merges[i].data ? strchr(merges[i].data, ' ') : NULL;
        if (!space || strchr(space + 1, ' '))
            ok = mr_fail(err, MR_BAD_INPUT, "merge %zu is not two tokens", i);
    }
    if (ok) mr_gguf_put_strings(writer, "tokenizer.ggml.merges", merges, count);
    for (size_t i = 0; i < count; i++) mr_str_free(&merges[i]);
    free(merges);
    return ok;
}

/* ---- Tokens with a role ---- */

/* tokenizer_config.json names the token by its text. Failing that, config.json has its id. */
static bool find_role(const vocabulary *v, const char *name, const char *id_name, int64_t *id,
                      mr_error *err) {
    const json_t *named = mr_json_member(v->settings, name);
    *id = NO_TOKEN;
    if (!named) {
        (void)mr_json_whole(json_object_get(v->config, id_name), v->n_tokens - 1, id);
        return true;
    }
    mr_str text = mr_json_text(json_is_object(named) ? json_object_get(named, "content") : named);
    for (int i = v->n_tokens - 1; text.data && i >= 0 && *id == NO_TOKEN; i--) {
        if (mr_str_equal(v->tokens[i], text)) *id = i;
    }
    return *id != NO_TOKEN || mr_fail(err, MR_BAD_INPUT, "tokenizer_config.json: %s is not a token", name);
}

static bool put_first_token(const vocabulary *v, mr_gguf_writer *writer, mr_error *err) {
    int64_t id = NO_TOKEN, added = v->pipeline.first_token;
    if (!find_role(v, "bos_token", "bos_token_id", &id, err)) return false;
    if (added >= v->n_tokens || (added >= 0 && added != id && mr_json_member(v->settings, "bos_token"))) {
        return mr_fail(err, MR_BAD_INPUT,
                       "tokenizer.json starts each text with token %d, which is not bos_token", (int)added);
    }
    if (added >= 0) id = added;
    if (id != NO_TOKEN) mr_gguf_put_u32(writer, "tokenizer.ggml.bos_token_id", (uint32_t)id);
    mr_gguf_put_bool(writer, "tokenizer.ggml.add_bos_token", added >= 0);
    return true;
}

/* GGUF has three keys whose tokens end a text. The first is also the template's eos_token. */
static bool put_end_tokens(const vocabulary *v, mr_gguf_writer *writer, mr_error *err) {
    static const char *const keys[] = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                       "tokenizer.ggml.eom_token_id"};
    int64_t ids[MR_COUNT(keys) + 1] = {0};
    if (!find_role(v, "eos_token", "eos_token_id", &ids[0], err)) return false;
    size_t count = ids[0] != NO_TOKEN;

    const json_t *ends = mr_json_member(v->generation, "eos_token_id");
    if (!ends) ends = mr_json_member(v->config, "eos_token_id");
    for (size_t i = 0; i < (json_is_array(ends) ? json_array_size(ends) : !!ends); i++) {
        if (!mr_json_whole(json_is_array(ends) ? json_array_get(ends, i) : ends, v->n_tokens - 1,
                           &ids[count])) {
            return mr_fail(err, MR_BAD_INPUT, "eos_token_id is not the id of a token");
        }
        size_t first = 0;
        while (ids[first] != ids[count]) first++;
        if (first == count && ++count > MR_COUNT(keys)) {
            return mr_fail(err, MR_BAD_INPUT,
                           "eos_token_id and eos_token name over %zu tokens, the most that "
                           "GGUF holds",
                           MR_COUNT(keys));
        }
    }
    for (size_t i = 0; i < count; i++) mr_gguf_put_u32(writer, keys[i], (uint32_t)ids[i]);
    return true;
}

/* These change no answer unless a template prints them, so one that is not a token is left out. */
static void put_minor_role(const vocabulary *v, const char *name, const char *id_name, const char *key,
                           mr_gguf_writer *writer) {
    int64_t id = NO_TOKEN;
    mr_error ignored;
    if (find_role(v, name, id_name, &id, &ignored) && id != NO_TOKEN)
        mr_gguf_put_u32(writer, key, (uint32_t)id);
}

/* ---- The chat template ---- */

/* The setting is a template, or a list of named ones. */
static mr_str default_template(const json_t *setting) {
    for (size_t i = 0; i < json_array_size(setting); i++) {
        const json_t *entry = json_array_get(setting, i);
        if (mr_json_member_is(entry, "name", "default"))
            return mr_json_text(json_object_get(entry, "template"));
    }
    return mr_json_text(setting);
}

static bool put_template(const vocabulary *v, const char *folder, mr_gguf_writer *writer, mr_error *err) {
    static const char name[] = "chat_template.jinja";
    const json_t *setting = mr_json_member(v->settings, "chat_template");
    mr_str text = default_template(setting);
    mr_buf file = {0};
    bool ok = true;
    if (mr_folder_has(folder, name)) {
        ok = mr_folder_read_text(folder, name, &file, err);
        text = mr_buf_str(&file);
        if (ok && !mr_utf8_is_valid(text)) ok = mr_fail(err, MR_BAD_INPUT, "%s is not UTF-8", name);
    } else if (setting && !text.data) {
        ok = mr_fail(err, MR_BAD_INPUT, "tokenizer_config.json: chat_template has no template named default");
    }
    if (ok && text.data) mr_gguf_put_string(writer, "tokenizer.chat_template", text);
    mr_buf_free(&file);
    return ok;
}

/* ---- All of it ---- */

static bool load_files(vocabulary *v, const char *folder, mr_error *err) {
    if (!mr_folder_has(folder, "tokenizer.json")) {
        return mr_fail(err, MR_BAD_INPUT,
                       "there is no tokenizer.json: save the tokenizer with transformers, "
                       "which writes one");
    }
    v->tokenizer = mr_json_file_load(folder, "tokenizer.json", err);
    if (v->tokenizer) v->settings = mr_json_file_load_optional(folder, "tokenizer_config.json", err);
    if (v->settings) v->config = mr_json_file_load(folder, "config.json", err);
    if (v->config) v->generation = mr_json_file_load_optional(folder, "generation_config.json", err);
    return v->generation != NULL;
}

static bool put_all(vocabulary *v, const char *folder, mr_gguf_writer *writer, mr_error *err) {
    if (!mr_hf_pipeline_recognize(v->tokenizer, &v->pipeline, err) || !read_tokens(v, err) ||
        !put_merges(v, writer, err)) {
        return mr_fail_in(err, "tokenizer.json");
    }
    if (!read_settings(v, err)) return mr_fail_in(err, "tokenizer_config.json");
    put_tokens(v, writer);
    put_minor_role(v, "unk_token", "unk_token_id", "tokenizer.ggml.unknown_token_id", writer);
    put_minor_role(v, "pad_token", "pad_token_id", "tokenizer.ggml.padding_token_id", writer);
    return put_first_token(v, writer, err) && put_end_tokens(v, writer, err) &&
           put_template(v, folder, writer, err);
}

bool mr_hf_tokenizer_put(const char *folder, int n_vocabulary, mr_gguf_writer *writer, mr_error *err) {
    vocabulary v = {
        .n_tokens = n_vocabulary,
        .tokens = mr_alloc((size_t)n_vocabulary, sizeof *v.tokens),
        .types = mr_alloc((size_t)n_vocabulary, sizeof *v.types),
    };
    bool ok = load_files(&v, folder, err) && put_all(&v, folder, writer, err);
    for (int id = 0; id < n_vocabulary; id++) mr_str_free(&v.tokens[id]);
    free(v.tokens);
    free(v.types);
    json_decref(v.tokenizer);
    json_decref(v.settings);
    json_decref(v.config);
    json_decref(v.generation);
    return ok;
}
