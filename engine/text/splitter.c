/* The pattern runs on a shadow of the text, with one byte of the same class for each of the
 * text's. So PCRE2's own idea of \s, \p{L} and \p{N}, which depends on its release, plays no part. */
#include "engine/text/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include "base/alloc.h"
#include "engine/text/unicode.h"

/* Each pattern matches at least one character at any place, and backtracks over a run at most once. */
#define CONTRACTIONS "'s|'t|'re|'ve|'m|'ll|'d"
#define GPT2_PATTERN CONTRACTIONS "| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
/* GPT-2's, after each digit was cut out: white space before a digit is as if at the end of the text. */
#define SMOLLM_PATTERN CONTRACTIONS "| ?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+|\\s+(?![^\\s\\p{N}])|\\s+"
#define LLAMA_PATTERN(number)                                                                                \
    "(?i:" CONTRACTIONS ")|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" number                                            \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* A letter with no case and a mark have no likeness in ASCII. Both count as upper and as lower case. */
#define TEKKEN_UPPER "[A-Z\\x80\\x81]"
#define TEKKEN_LOWER "[a-z\\x80\\x81]"
#define TEKKEN_LEAD "[^\\r\\nA-Za-z\\x80\\d]?"
#define TEKKEN_PATTERN                                                                                       \
    TEKKEN_LEAD TEKKEN_UPPER "*" TEKKEN_LOWER "+|" TEKKEN_LEAD TEKKEN_UPPER "+" TEKKEN_LOWER                 \
                             "*|\\d| ?[^\\sA-Za-z\\x80\\d]+[\\r\\n/]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

enum { MAX_NAMES = 3, LONG_S = 0x17F, CASELESS_LETTER = 0x80, MARK = 0x81 };

/* What a pattern tells apart besides letters, numbers and white space. */
typedef enum { NO_MORE, NEW_DIGITS, CASE_AND_MARKS } detail;

typedef struct {
    const char *names[MAX_NAMES];
    const char *pattern;
    detail detail;
    mr_splitter_traits traits;
} family;

static const family families[] = {
    {{"gpt-2", "phi-2"}, GPT2_PATTERN, NO_MORE, {0}},
    {{"smollm"}, SMOLLM_PATTERN, NEW_DIGITS, {0}},
    {{"llama-bpe", "llama3", "llama-v3"},
     LLAMA_PATTERN("\\p{N}{1,3}"),
     NO_MORE,
     {.whole_words = true, .adds_bos = true}},
    {{"qwen2", "deepseek-r1-qwen"}, LLAMA_PATTERN("\\p{N}"), NO_MORE, {.nfc = true}},
    {{"tekken"}, TEKKEN_PATTERN, CASE_AND_MARKS, {.whole_words = true, .adds_bos = true}},
};

struct mr_splitter {
    const family *family;
    pcre2_code *code;
    pcre2_match_context *limits;
};

static const family *find_family(mr_str name, mr_error *err) {
    mr_buf known = {0};
    const family *found = NULL;
    for (const family *each = families; each < families + MR_COUNT(families); each++) {
        for (size_t i = 0; i < MAX_NAMES && each->names[i]; i++) {
            if (mr_str_is(name, each->names[i])) found = each;
            mr_buf_printf(&known, "%s%s", known.size ? ", " : "", each->names[i]);
        }
    }
    if (!name.data) {
        mr_error_set(err, MR_BAD_INPUT,
                     "the model does not name its pre-tokenizer (tokenizer.ggml.pre), and a guess could give "
                     "wrong tokens: convert it again from its Hugging Face repository");
    } else if (!found) {
        mr_error_set(err, MR_BAD_INPUT,
                     "the pre-tokenizer \"%.*s\" is not supported: use a model with one of %s",
                     (int)MR_MIN(name.size, 100), name.data, known.data);
    }
    mr_buf_free(&known);
    return found;
}

mr_splitter *mr_splitter_create(mr_str name, mr_error *err) {
    const family *found = find_family(name, err);
    if (!found) return NULL;
    int status = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)found->pattern, PCRE2_ZERO_TERMINATED, PCRE2_ANCHORED,
                                     &status, &offset, NULL);
    if (!code) {
        mr_error_set(err, MR_SYSTEM, "PCRE2 refused the pattern of %s (error %d): it needs Unicode support",
                     found->names[0], status);
        return NULL;
    }
    (void)pcre2_jit_compile(code, PCRE2_JIT_COMPLETE); /* without it, matching is only slower */
    mr_splitter *splitter = mr_alloc(1, sizeof *splitter);
    *splitter = (mr_splitter){found, code, pcre2_match_context_create(NULL)};
    if (!splitter->limits) mr_out_of_memory();
    pcre2_set_match_limit(splitter->limits, UINT32_MAX);
    return splitter;
}

void mr_splitter_destroy(mr_splitter *splitter) {
    if (!splitter) return;
    pcre2_match_context_free(splitter->limits);
    pcre2_code_free(splitter->code);
    free(splitter);
}

mr_splitter_traits mr_splitter_traits_of(const mr_splitter *splitter) {
    return splitter->family->traits;
}

static uint8_t shadow_of_letter(const family *rules, int32_t code) {
    /* The long s is the one other character that matches a contraction, ignoring case. */
    if (rules->detail != CASE_AND_MARKS) return code == LONG_S ? 'S' : 'x';
    if (mr_unicode_is(code, MR_CHARS_UPPER)) return 'X';
    return mr_unicode_is(code, MR_CHARS_LOWER) ? 'x' : CASELESS_LETTER;
}

/* No pattern names the ASCII stand-ins by themselves. */
static uint8_t shadow_of(const family *rules, int32_t code) {
    if (code <= INT8_MAX) return (uint8_t)code;
    switch (mr_unicode_class(code)) {
    case MR_CHAR_LETTER: return shadow_of_letter(rules, code);
    case MR_CHAR_NUMBER: return '0';
    case MR_CHAR_OTHER_DIGIT: return rules->detail == NEW_DIGITS ? '0' : '!';
    case MR_CHAR_SPACE: return '\t';
    case MR_CHAR_OTHER: break;
    }
    return rules->detail == CASE_AND_MARKS && mr_unicode_is(code, MR_CHARS_MARK) ? MARK : '!';
}

bool mr_splitter_run(const mr_splitter *splitter, mr_str text, void (*on_word)(void *context, mr_str word),
                     void *context, mr_error *err) {
    mr_buf normal = {0};
    if (splitter->family->traits.nfc) {
        mr_unicode_nfc(&normal, text);
        text = mr_buf_str(&normal);
    }
    uint8_t *shadow = mr_alloc(text.size, 1);
    size_t length = 0;
    for (size_t at = 0; at < text.size;)
        shadow[length++] = shadow_of(splitter->family, mr_unicode_next(text, &at));

    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    if (!match) mr_out_of_memory();
    int status = 0;
    for (size_t done = 0, at = 0; done < length;) {
        status = pcre2_match(splitter->code, shadow, length, done, 0, match, splitter->limits);
        if (status < 0) break;
        size_t start = at;
        for (size_t end = pcre2_get_ovector_pointer(match)[1]; done < end; done++) {
            at += (size_t)utf8proc_utf8class[(uint8_t)text.data[at]];
        }
        on_word(context, (mr_str){text.data + start, at - start});
    }
    pcre2_match_data_free(match);
    free(shadow);
    mr_buf_free(&normal);
    return status >= 0 || mr_fail(err, status == PCRE2_ERROR_NOMEMORY ? MR_SYSTEM : MR_BAD_JOB,
                                  "PCRE2 could not split the text (error %d)", status);
}
