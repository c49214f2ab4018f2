#include "engine/model/hf_pipeline.h"

#include "base/alloc.h"
#include "engine/model/json_file.h"

/* Stages, as describe() writes them. */
#define SPLIT_WORDS(digits)                                                                                  \
    "Split((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits                               \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+, Isolated) "

#define TEKKEN_LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define TEKKEN_UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define TEKKEN_LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SPLIT_TEKKEN                                                                                         \
    "Split(" TEKKEN_LEAD TEKKEN_UPPER "*" TEKKEN_LOWER "+|" TEKKEN_LEAD TEKKEN_UPPER "+" TEKKEN_LOWER        \
    "*|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+, Isolated) "
#define ESCAPE_SPACES "Replace(\" \", ▁) "
#define PIECES "BPE(byte_fallback)"

static const struct {
    const char *stages;
    mr_hf_pipeline pipeline;
} known[] = {
    {"ByteLevel(regex) BPE", {.name = "gpt-2"}},
    {"Digits(individual) ByteLevel(regex) BPE", {.name = "smollm"}},
    {SPLIT_WORDS("\\p{N}{1,3}") "ByteLevel() BPE(ignore_merges)", {.name = "llama-bpe"}},
    {"NFC " SPLIT_WORDS("\\p{N}") "ByteLevel() BPE", {.name = "qwen2", .nfc = true}},
    {SPLIT_TEKKEN "ByteLevel() BPE(ignore_merges)", {.name = "tekken"}},
    {"Prepend(▁) " ESCAPE_SPACES PIECES, {.kind = MR_HF_SENTENCEPIECE, .adds_space = true}},
    {"Metaspace(▁, first) " PIECES,
     {.kind = MR_HF_SENTENCEPIECE, .adds_space = true, .prepend_scheme = "first"}},
    {"Metaspace(▁, always) " PIECES,
     {.kind = MR_HF_SENTENCEPIECE, .adds_space = true, .prepend_scheme = "always"}},
    {"Metaspace(▁, never) " PIECES, {.kind = MR_HF_SENTENCEPIECE}},
    {ESCAPE_SPACES PIECES, {.kind = MR_HF_SENTENCEPIECE}},
    /* Gemma's. No space is left to split at. */
    {ESCAPE_SPACES "Split(\" \", MergedWithPrevious) " PIECES, {.kind = MR_HF_SENTENCEPIECE}},
    {"BertNormalizer(clean_text, handle_chinese_chars) BertPreTokenizer WordPiece(##, 100)",
     {.kind = MR_HF_WORDPIECE}},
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

static const char *if_on(const json_t *step, const char *key, bool by_default, const char *text) {
    const json_t *value = mr_json_member(step, key);
    return (value ? json_is_true(value) : by_default) ? text : "";
}

/* A regular expression as it is, and a plain string in quotes. */
static void describe_pattern(const json_t *step, mr_buf *out) {
    const json_t *pattern = json_object_get(step, "pattern");
    bool is_plain = mr_json_member(pattern, "String");
    mr_buf_printf(out, is_plain ? "(\"%s\"" : "(%s", text_of(pattern, is_plain ? "String" : "Regex"));
}

/* The step's type, and each of its options that changes the tokens. An absent option has its default. */
static void describe_step(const json_t *step, mr_buf *out) {
    mr_str type = mr_str_of(text_of(step, "type"));
    mr_buf_add_str(out, type);
    if (mr_str_is(type, "ByteLevel")) {
        mr_buf_printf(out, "(%s%s)", if_on(step, "use_regex", true, "regex"),
                      if_on(step, "add_prefix_space", true, " add_prefix_space"));
    } else if (mr_str_is(type, "Digits")) {
        mr_buf_printf(out, "(%s)", if_on(step, "individual_digits", false, "individual"));
    } else if (mr_str_is(type, "Split")) {
        describe_pattern(step, out);
        mr_buf_printf(out, ", %s%s)", text_of(step, "behavior"), if_on(step, "invert", false, ", invert"));
    } else if (mr_str_is(type, "Replace")) {
        describe_pattern(step, out);
        mr_buf_printf(out, ", %s)", text_of(step, "content"));
    } else if (mr_str_is(type, "Prepend")) {
        mr_buf_printf(out, "(%s)", text_of(step, "prepend"));
    } else if (mr_str_is(type, "Metaspace")) {
        mr_buf_printf(out, "(%s, %s%s)", text_of(step, "replacement"), text_of(step, "prepend_scheme"),
                      if_on(step, "split", true, ", split"));
    } else if (mr_str_is(type, "BertNormalizer")) {
        mr_buf_printf(out, "(%s%s)", if_on(step, "clean_text", true, "clean_text"),
                      if_on(step, "handle_chinese_chars", true, ", handle_chinese_chars"));
    }
    mr_buf_add_byte(out, ' ');
}

static void describe_stage(const json_t *stage, const char *list, mr_buf *out) {
    for (size_t i = 0; i < count_steps(stage, list); i++) describe_step(step_at(stage, list, i), out);
}

/* Early files do not name the model's type. */
static void describe_model(const json_t *model, mr_buf *out) {
    const json_t *longest_word = mr_json_member(model, "max_input_chars_per_word");
    const char *untyped = longest_word ? "WordPiece" : "BPE";
    mr_buf_add_text(out, mr_json_member(model, "type") ? text_of(model, "type") : untyped);
    if (longest_word) {
        mr_buf_printf(out, "(%s, %g)", text_of(model, "continuing_subword_prefix"),
                      json_number_value(longest_word));
    } else {
        mr_buf_add_text(out, if_on(model, "ignore_merges", false, "(ignore_merges)"));
        mr_buf_add_text(out, if_on(model, "byte_fallback", false, "(byte_fallback)"));
    }
}

static bool find_known(const json_t *tokenizer, mr_hf_pipeline *pipeline, mr_error *err) {
    mr_buf stages = {0};
    describe_stage(mr_json_member(tokenizer, "normalizer"), "normalizers", &stages);
    describe_stage(mr_json_member(tokenizer, "pre_tokenizer"), "pretokenizers", &stages);
    describe_model(json_object_get(tokenizer, "model"), &stages);
    size_t at = 0;
    while (at < MR_COUNT(known) && !mr_str_is(mr_buf_str(&stages), known[at].stages)) at++;
    if (at < MR_COUNT(known)) {
        *pipeline = known[at].pipeline;
        pipeline->first_token = pipeline->last_token = -1;
    } else {
        mr_error_set(err, MR_BAD_INPUT,
                     "only the tokenizers of GPT-2, SmolLM, Llama, Qwen, Mistral, Gemma, Phi-3 and BERT are "
                     "supported, but this is: %s",
                     stages.data);
    }
    mr_buf_free(&stages);
    return at < MR_COUNT(known);
}

/* Fails on a second token for the same end of the text. */
static bool read_end(const json_t *id, int64_t *end) {
    return *end < 0 && mr_json_whole(id, INT32_MAX, end);
}

/* The template for a single text must be the text, with at most one token on each side. */
static bool read_template(const json_t *step, mr_hf_pipeline *pipeline) {
    const json_t *pieces = json_object_get(step, "single");
    size_t n_texts = 0;
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        const json_t *piece = json_array_get(pieces, i);
        if (mr_json_member(piece, "Sequence")) {
            n_texts++;
            continue;
        }
        const char *name = text_of(json_object_get(piece, "SpecialToken"), "id");
        const json_t *ids =
            json_object_get(json_object_get(json_object_get(step, "special_tokens"), name), "ids");
        int64_t *end = n_texts ? &pipeline->last_token : &pipeline->first_token;
        if (json_array_size(ids) != 1 || !read_end(json_array_get(ids, 0), end)) return false;
    }
    return n_texts == 1;
}

static bool read_processor(const json_t *step, mr_hf_pipeline *pipeline) {
    if (mr_json_member_is(step, "type", "TemplateProcessing")) return read_template(step, pipeline);
    if (mr_json_member_is(step, "type", "BertProcessing")) {
        return read_end(json_array_get(json_object_get(step, "cls"), 1), &pipeline->first_token) &&
               read_end(json_array_get(json_object_get(step, "sep"), 1), &pipeline->last_token);
    }
    return mr_json_member_is(step, "type", "ByteLevel"); /* it only moves offsets */
}

static bool read_post_processor(const json_t *tokenizer, mr_hf_pipeline *pipeline, mr_error *err) {
    const json_t *stage = mr_json_member(tokenizer, "post_processor");
    bool ok = true;
    for (size_t i = 0; ok && i < count_steps(stage, "processors"); i++)
        ok = read_processor(step_at(stage, "processors", i), pipeline);
    if (pipeline->kind == MR_HF_WORDPIECE) ok = ok && pipeline->first_token >= 0 && pipeline->last_token >= 0;
    return ok || mr_json_refuse(tokenizer, "post_processor", err);
}

bool mr_hf_pipeline_recognize(const json_t *tokenizer, mr_hf_pipeline *pipeline, mr_error *err) {
    const json_t *model = json_object_get(tokenizer, "model"),
                 *decoder = mr_json_member(tokenizer, "decoder");
    if (!find_known(tokenizer, pipeline, err) || !read_post_processor(tokenizer, pipeline, err)) return false;
    if (pipeline->kind == MR_HF_WORDPIECE) return true;
    if (pipeline->kind == MR_HF_BYTE_LEVEL && decoder && !mr_json_member_is(decoder, "type", "ByteLevel")) {
        return mr_json_refuse(tokenizer, "decoder", err);
    }
    return mr_json_require_unset(model, "dropout", err) &&
           mr_json_require_unset(model, "continuing_subword_prefix", err) &&
           mr_json_require_unset(model, "end_of_word_suffix", err);
}
