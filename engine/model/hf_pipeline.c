#include "engine/model/hf_pipeline.h"

#include "base/alloc.h"
#include "engine/model/json_file.h"

/* Stages, as describe() writes them. */
#define SPLIT_WORDS(digits)                                                                                  \
    "Split((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits                               \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+, Isolated) "

static const struct {
    const char *name, *stages;
    bool nfc;
} known[] = {
    {"gpt-2", "ByteLevel(regex) BPE", false},
    {"smollm", "Digits(individual) ByteLevel(regex) BPE", false},
    {"llama-bpe", SPLIT_WORDS("\\p{N}{1,3}") "ByteLevel() BPE(ignore_merges)", false},
    {"qwen2", "NFC " SPLIT_WORDS("\\p{N}") "ByteLevel() BPE", true},
};

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "?";
}

/* A stage is one step, or a Sequence that lists its steps under `list`. */
static size_t count_steps(const json_t *stage, const char *list) {
    return mr_json_member_is(stage, "type", "Sequence") ? json_array_size(json_object_get(stage, list))
                                                        : !!stage;
}

static const json_t *step_at(const json_t *stage, const char *list, size_t index) {
    return mr_json_member_is(stage, "type", "Sequence") ? json_array_get(json_object_get(stage, list), index)
                                                        : stage;
}

/* The step's type, and each of its options that changes the tokens. An absent option has its default. */
static void describe_step(const json_t *step, mr_buf *out) {
    mr_buf_add_text(out, text_of(step, "type"));
    if (mr_json_member_is(step, "type", "ByteLevel")) {
        mr_buf_printf(out, "(%s%s)", json_is_false(json_object_get(step, "use_regex")) ? "" : "regex",
                      json_is_false(json_object_get(step, "add_prefix_space")) ? "" : " add_prefix_space");
    } else if (mr_json_member_is(step, "type", "Digits")) {
        mr_buf_printf(out, "(%s)",
                      json_is_true(json_object_get(step, "individual_digits")) ? "individual" : "");
    } else if (mr_json_member_is(step, "type", "Split")) {
        mr_buf_printf(out, "(%s, %s%s)", text_of(json_object_get(step, "pattern"), "Regex"),
                      text_of(step, "behavior"),
                      json_is_true(json_object_get(step, "invert")) ? ", invert" : "");
    }
    mr_buf_add_byte(out, ' ');
}

static void describe_stage(const json_t *stage, const char *list, mr_buf *out) {
    for (size_t i = 0; i < count_steps(stage, list); i++) describe_step(step_at(stage, list, i), out);
}

static void describe(const json_t *tokenizer, mr_buf *out) {
    const json_t *model = json_object_get(tokenizer, "model");
    describe_stage(mr_json_member(tokenizer, "normalizer"), "normalizers", out);
    describe_stage(mr_json_member(tokenizer, "pre_tokenizer"), "pretokenizers", out);
    bool untyped_bpe = !mr_json_member(model, "type") && mr_json_member(model, "merges"); /* early files */
    mr_buf_add_text(out, untyped_bpe ? "BPE" : text_of(model, "type"));
    if (json_is_true(json_object_get(model, "ignore_merges"))) mr_buf_add_text(out, "(ignore_merges)");
}

static bool find_name(const json_t *tokenizer, mr_hf_pipeline *pipeline, mr_error *err) {
    mr_buf stages = {0};
    describe(tokenizer, &stages);
    for (size_t i = 0; i < MR_COUNT(known); i++) {
        if (!mr_str_is(mr_buf_str(&stages), known[i].stages)) continue;
        pipeline->name = known[i].name;
        pipeline->nfc = known[i].nfc;
    }
    if (!pipeline->name) {
        mr_error_set(
            err, MR_BAD_INPUT,
            "only byte-level BPE as in GPT-2, SmolLM, Llama 3 or Qwen2 is supported, but this is: %s",
            stages.data);
    }
    mr_buf_free(&stages);
    return pipeline->name != NULL;
}

/* The template for a single text must be the text, with at most one token before it. */
static bool read_template(const json_t *step, mr_hf_pipeline *pipeline) {
    const json_t *pieces = json_object_get(step, "single");
    size_t count = json_array_size(pieces);
    if (count < 1 || count > 2 || !mr_json_member(json_array_get(pieces, count - 1), "Sequence"))
        return false;
    if (count == 1) return true;
    const char *name = text_of(json_object_get(json_array_get(pieces, 0), "SpecialToken"), "id");
    const json_t *ids =
        json_object_get(json_object_get(json_object_get(step, "special_tokens"), name), "ids");
    return pipeline->first_token < 0 && json_array_size(ids) == 1 &&
           mr_json_whole(json_array_get(ids, 0), INT32_MAX, &pipeline->first_token);
}

static bool read_post_processor(const json_t *tokenizer, mr_hf_pipeline *pipeline, mr_error *err) {
    const json_t *stage = mr_json_member(tokenizer, "post_processor");
    for (size_t i = 0; i < count_steps(stage, "processors"); i++) {
        const json_t *step = step_at(stage, "processors", i);
        if (mr_json_member_is(step, "type", "ByteLevel")) continue; /* it only moves offsets */
        if (!mr_json_member_is(step, "type", "TemplateProcessing") || !read_template(step, pipeline)) {
            return mr_json_refuse(tokenizer, "post_processor", err);
        }
    }
    return true;
}

bool mr_hf_pipeline_recognize(const json_t *tokenizer, mr_hf_pipeline *pipeline, mr_error *err) {
    const json_t *model = json_object_get(tokenizer, "model"),
                 *decoder = mr_json_member(tokenizer, "decoder");
    *pipeline = (mr_hf_pipeline){.first_token = -1};
    return find_name(tokenizer, pipeline, err) && read_post_processor(tokenizer, pipeline, err) &&
           mr_json_require_unset(model, "dropout", err) &&
           mr_json_require_unset(model, "continuing_subword_prefix", err) &&
           mr_json_require_unset(model, "end_of_word_suffix", err) &&
           mr_json_require_unset(model, "byte_fallback", err) &&
           (!decoder || mr_json_member_is(decoder, "type", "ByteLevel") ||
            mr_json_refuse(tokenizer, "decoder", err));
}
