#include "engine/model/hf_tokenizer.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "engine/model/hf_vocabulary.h"
#include "engine/model/json_file.h"

enum { NO_TOKEN = -1 };

typedef struct {
    json_t *tokenizer, *settings, *config, *generation;
    mr_hf_vocabulary vocabulary;
} sources;

/* ---- Settings ---- */

/* tokenizer_config.json lists the added tokens again, and may add more. */
static bool read_settings(sources *from, mr_error *err) {
    json_t *added = json_object_get(from->settings, "added_tokens_decoder"), *token = NULL;
    const char *key = NULL;
    json_object_foreach(added, key, token) {
        json_t *id = json_loads(key, JSON_DECODE_ANY, NULL);
        bool ok = mr_hf_vocabulary_add(&from->vocabulary, id, token, err);
        json_decref(id);
        if (!ok) return false;
    }
    mr_hf_pipeline *pipeline = &from->vocabulary.pipeline;
    if (json_is_false(json_object_get(from->settings, "add_prefix_space")) && pipeline->adds_space) {
        pipeline->adds_space = false;
        pipeline->prepend_scheme = NULL;
    }
    return (pipeline->adds_space || mr_json_require_unset(from->settings, "add_prefix_space", err)) &&
           mr_json_require_unset(from->settings, "split_special_tokens", err) &&
           mr_json_require_unset(from->settings, "auto_map", err);
}

/* transformers lets tokenizer_config.json override the normalizer. */
static bool bert_switch(const sources *from, const char *setting, const char *option, bool by_default) {
    const json_t *value = mr_json_member(from->settings, setting);
    if (!value) value = mr_json_member(json_object_get(from->tokenizer, "normalizer"), option);
    return value ? json_is_true(value) : by_default;
}

static void put_wordpiece_settings(const sources *from, mr_gguf_writer *writer) {
    int64_t n_types = 2; /* transformers' default */
    (void)mr_json_whole(json_object_get(from->config, "type_vocab_size"), INT32_MAX, &n_types);
    bool lowercase = bert_switch(from, "do_lower_case", "lowercase", true);
    mr_gguf_put_u32(writer, "tokenizer.ggml.token_type_count", (uint32_t)n_types);
    mr_gguf_put_bool(writer, "tokenizer.ggml.normalizer.lowercase", lowercase);
    mr_gguf_put_bool(writer, "tokenizer.ggml.normalizer.strip_accents",
                     bert_switch(from, "strip_accents", "strip_accents", lowercase));
}

static void put_settings(const sources *from, mr_gguf_writer *writer) {
    static const char *const models[] = {
        [MR_HF_BYTE_LEVEL] = "gpt2", [MR_HF_SENTENCEPIECE] = "llama", [MR_HF_WORDPIECE] = "bert"};
    const mr_hf_pipeline *pipeline = &from->vocabulary.pipeline;
    mr_gguf_put_string(writer, "tokenizer.ggml.model", mr_str_of(models[pipeline->kind]));
    mr_gguf_put_string(writer, "tokenizer.ggml.pre", mr_str_of(pipeline->name ? pipeline->name : "default"));
    if (pipeline->nfc) mr_gguf_put_bool(writer, "tokenizer.ggml.normalizer.nfc", true);
    if (pipeline->kind == MR_HF_WORDPIECE) put_wordpiece_settings(from, writer);
    if (pipeline->kind == MR_HF_SENTENCEPIECE)
        mr_gguf_put_bool(writer, "tokenizer.ggml.add_space_prefix", pipeline->adds_space);
    if (pipeline->prepend_scheme)
        mr_gguf_put_string(writer, "tokenizer.ggml.metaspace.prepend_scheme",
                           mr_str_of(pipeline->prepend_scheme));
}

/* ---- Tokens with a role ---- */

/* `named` is the token's text, or an object with that as its content. */
static int64_t find_token(const mr_hf_vocabulary *vocabulary, const json_t *named) {
    mr_str text = mr_json_text(json_is_object(named) ? json_object_get(named, "content") : named);
    for (int id = vocabulary->n_tokens - 1; text.data && id >= 0; id--) {
        if (mr_str_equal(vocabulary->tokens[id], text)) return id;
    }
    return NO_TOKEN;
}

/* tokenizer_config.json names the token by its text. Where it is silent, config.json has its id. */
static bool find_role(const sources *from, const char *name, const char *id_name, int64_t *id,
                      mr_error *err) {
    const json_t *named = mr_json_member(from->settings, name);
    *id = find_token(&from->vocabulary, named);
    if (named)
        return *id != NO_TOKEN ||
               mr_fail(err, MR_BAD_INPUT, "tokenizer_config.json: %s is not a token", name);
    if (!json_object_get(from->settings, name))
        (void)mr_json_whole(json_object_get(from->config, id_name), from->vocabulary.n_tokens - 1, id);
    return true;
}

static void put_id(mr_gguf_writer *writer, const char *key, int64_t id) {
    if (id != NO_TOKEN) mr_gguf_put_u32(writer, key, (uint32_t)id);
}

static bool put_first_token(const sources *from, mr_gguf_writer *writer, mr_error *err) {
    int64_t id = NO_TOKEN, added = from->vocabulary.pipeline.first_token;
    if (!find_role(from, "bos_token", "bos_token_id", &id, err)) return false;
    /* Llama's class puts a BOS in by this setting alone, which the R1 distills count on. */
    bool is_llama = mr_json_member_is(from->settings, "tokenizer_class", "LlamaTokenizerFast") ||
                    mr_json_member_is(from->settings, "tokenizer_class", "LlamaTokenizer");
    if (added < 0 && is_llama && json_is_true(json_object_get(from->settings, "add_bos_token"))) added = id;
    if (added >= 0 && added != id && mr_json_member(from->settings, "bos_token")) {
        return mr_fail(err, MR_BAD_INPUT,
                       "tokenizer.json starts each text with token %d, which is not bos_token", (int)added);
    }
    put_id(writer, "tokenizer.ggml.bos_token_id", added >= 0 ? added : id);
    mr_gguf_put_bool(writer, "tokenizer.ggml.add_bos_token", added >= 0);
    return true;
}

/* GGUF has three keys whose tokens end a text. The first is the one that may be put after each text, and is
 * the template's eos_token. */
static const char *const end_keys[] = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                       "tokenizer.ggml.eom_token_id"};

typedef struct {
    int64_t ids[MR_COUNT(end_keys)];
    size_t count;
} end_tokens;

static bool add_end(end_tokens *ends, int64_t id, mr_error *err) {
    bool is_new = id != NO_TOKEN;
    for (size_t i = 0; i < ends->count; i++) is_new = is_new && ends->ids[i] != id;
    if (!is_new) return true;
    if (ends->count == MR_COUNT(end_keys)) {
        return mr_fail(err, MR_BAD_INPUT,
                       "eos_token_id and eos_token name over %zu tokens, the most that GGUF holds",
                       MR_COUNT(end_keys));
    }
    ends->ids[ends->count++] = id;
    return true;
}

static bool put_end_tokens(const sources *from, mr_gguf_writer *writer, mr_error *err) {
    int64_t id = NO_TOKEN, added = from->vocabulary.pipeline.last_token;
    end_tokens ends = {0};
    if (!find_role(from, "eos_token", "eos_token_id", &id, err) || !add_end(&ends, added, err) ||
        !add_end(&ends, id, err))
        return false;
    const json_t *more = mr_json_member(from->generation, "eos_token_id");
    if (!more) more = mr_json_member(from->config, "eos_token_id");
    for (size_t i = 0; i < (json_is_array(more) ? json_array_size(more) : !!more); i++) {
        if (!mr_json_whole(json_is_array(more) ? json_array_get(more, i) : more,
                           from->vocabulary.n_tokens - 1, &id)) {
            return mr_fail(err, MR_BAD_INPUT, "eos_token_id is not the id of a token");
        }
        if (!add_end(&ends, id, err)) return false;
    }
    for (size_t i = 0; i < ends.count; i++) put_id(writer, end_keys[i], ends.ids[i]);
    if (added >= 0) mr_gguf_put_bool(writer, "tokenizer.ggml.add_eos_token", true);
    return true;
}

/* These change no answer unless a template prints them, so one that is not a token is left out. */
static void put_minor_role(const sources *from, const char *name, const char *id_name, const char *key,
                           mr_gguf_writer *writer) {
    int64_t id = NO_TOKEN;
    mr_error ignored;
    if (find_role(from, name, id_name, &id, &ignored)) put_id(writer, key, id);
}

static bool put_wordpiece_roles(const sources *from, mr_gguf_writer *writer, mr_error *err) {
    const mr_hf_vocabulary *vocabulary = &from->vocabulary;
    int64_t unknown = find_token(vocabulary, json_object_get(vocabulary->model, "unk_token"));
    put_id(writer, "tokenizer.ggml.unknown_token_id", unknown);
    put_id(writer, "tokenizer.ggml.bos_token_id", vocabulary->pipeline.first_token);
    put_id(writer, "tokenizer.ggml.seperator_token_id", vocabulary->pipeline.last_token);
    put_minor_role(from, "mask_token", "mask_token_id", "tokenizer.ggml.mask_token_id", writer);
    return unknown != NO_TOKEN || mr_fail(err, MR_BAD_INPUT, "tokenizer.json: unk_token is not a token");
}

static bool put_roles(const sources *from, mr_gguf_writer *writer, mr_error *err) {
    const mr_hf_pipeline *pipeline = &from->vocabulary.pipeline;
    if (MR_MAX(pipeline->first_token, pipeline->last_token) >= from->vocabulary.n_tokens) {
        return mr_fail(err, MR_BAD_INPUT,
                       "tokenizer.json: post_processor adds a token with no id below the model's vocab_size");
    }
    put_minor_role(from, "pad_token", "pad_token_id", "tokenizer.ggml.padding_token_id", writer);
    if (pipeline->kind == MR_HF_WORDPIECE) return put_wordpiece_roles(from, writer, err);
    put_minor_role(from, "unk_token", "unk_token_id", "tokenizer.ggml.unknown_token_id", writer);
    return put_first_token(from, writer, err) && put_end_tokens(from, writer, err);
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

static bool put_template(const sources *from, const char *folder, mr_gguf_writer *writer, mr_error *err) {
    static const char name[] = "chat_template.jinja";
    const json_t *setting = mr_json_member(from->settings, "chat_template");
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

static bool load_files(sources *from, const char *folder, mr_error *err) {
    if (!mr_folder_has(folder, "tokenizer.json")) {
        return mr_fail(err, MR_BAD_INPUT,
                       "there is no tokenizer.json: save the tokenizer with transformers, "
                       "which writes one");
    }
    from->tokenizer = mr_json_file_load(folder, "tokenizer.json", err);
    if (from->tokenizer) from->settings = mr_json_file_load_optional(folder, "tokenizer_config.json", err);
    if (from->settings) from->config = mr_json_file_load(folder, "config.json", err);
    if (from->config) from->generation = mr_json_file_load_optional(folder, "generation_config.json", err);
    return from->generation != NULL;
}

static bool put_all(sources *from, const char *folder, int n_tokens, mr_gguf_writer *writer, mr_error *err) {
    if (!mr_hf_vocabulary_read(&from->vocabulary, from->tokenizer, n_tokens, err))
        return mr_fail_in(err, "tokenizer.json");
    if (!read_settings(from, err)) return mr_fail_in(err, "tokenizer_config.json");
    put_settings(from, writer);
    if (!mr_hf_vocabulary_put(&from->vocabulary, writer, err)) return mr_fail_in(err, "tokenizer.json");
    return put_roles(from, writer, err) && put_template(from, folder, writer, err);
}

bool mr_hf_tokenizer_put(const char *folder, int n_vocabulary, mr_gguf_writer *writer, mr_error *err) {
    sources from = {0};
    bool ok = load_files(&from, folder, err) && put_all(&from, folder, n_vocabulary, writer, err);
    mr_hf_vocabulary_free(&from.vocabulary);
    json_decref(from.tokenizer);
    json_decref(from.settings);
    json_decref(from.config);
    json_decref(from.generation);
    return ok;
}
