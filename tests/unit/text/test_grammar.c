#include <jansson.h>
#include <math.h>

#include "engine/text/grammar.h"
#include "tests/unit/text/toy_vocab.h"

/* Tokens that cross from one part of a value into the next, or split a character. */
static const char *const words[] = {
    "{\"", "\":",  "\",", "\",\"", "\"}", "\"]", "\":Ġ\"", "Ġ\"", ",Ġ", "ĊĠĠ", "ĠĠ",  "}]",   "[[",   "],",
    "a",   "ab",   "abc", "b\"",   "id",  "idx", "12",     "00",  "-1", ".5",  "e+",  "true", "null", "\\n",
    "\\u", "\\\"", "d8",  "Ã©",    "aÃ",  "©\"", "202",    "-0",  "ed", "red", "ĠĠa", "1,",   "1}",   "0]",
};

enum { END = 256 + MR_COUNT(words), CONTROL, TAG, SIZE };

typedef struct {
    mr_tokenizer *tokenizer;
    mr_grammars *grammars;
} fixture;

static int set_up(void **state) {
    static fixture made;
    toy_vocab toy;
    toy_init(&toy, "gpt-2");
    mr_str tokens[SIZE] = {[END] = MR_STR("<end>"), [CONTROL] = MR_STR("xyz"), [TAG] = MR_STR("</think>")};
    int32_t types[SIZE] = {[END] = MR_TOKEN_CONTROL, [CONTROL] = MR_TOKEN_CONTROL, [TAG] = MR_TOKEN_ADDED};
    for (int id = 0; id < END; id++) {
        tokens[id] = id < 256 ? toy.tokens[id] : mr_str_of(words[id - 256]);
        types[id] = MR_TOKEN_NORMAL;
    }
    mr_tokenizer_spec spec = toy.spec;
    spec.tokens = tokens;
    spec.types = types;
    spec.n_tokens = spec.n_types = SIZE;
    spec.merges = &toy.merges[1];
    spec.n_merges = 1;
    spec.roles[MR_ROLE_BOS] = MR_NO_TOKEN;
    spec.roles[MR_ROLE_EOS] = END;
    mr_error err;
    made.tokenizer = mr_tokenizer_create(&spec, &err);
    if (!made.tokenizer) fail_msg("%s", err.message);
    made.grammars = mr_grammars_create(made.tokenizer);
    *state = &made;
    return 0;
}

static int tear_down(void **state) {
    const fixture *f = *state;
    mr_grammars_destroy(f->grammars);
    mr_tokenizer_destroy(f->tokenizer);
    return 0;
}

/* Schemas and answers are written here with ' for ". */
static char *requote(const char *text) {
    char *copy = mr_strdup(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));) *quote = '"';
    return copy;
}

static mr_grammar_cursor *try_start(const fixture *f, const char *schema, mr_error *err) {
    char *text = requote(schema);
    mr_grammar_cursor *cursor = mr_grammars_start(f->grammars, mr_str_of(text), err);
    free(text);
    return cursor;
}

static mr_grammar_cursor *start(const fixture *f, const char *schema) {
    mr_error err;
    mr_grammar_cursor *cursor = try_start(f, schema, &err);
    if (!cursor) fail_msg("%s: %s", schema, err.message);
    return cursor;
}

static bool allows(mr_grammar_cursor *cursor, int32_t token) {
    if (mr_grammar_cursor_is_finished(cursor)) return token == END;
    float logits[SIZE] = {0};
    assert_true(mr_grammar_cursor_mask(cursor, logits));
    return logits[token] == 0;
}

static bool take_bytes(mr_grammar_cursor *cursor, mr_str bytes) {
    for (size_t i = 0; i < bytes.size; i++) {
        if (!allows(cursor, (uint8_t)bytes.data[i])) return false;
        mr_grammar_cursor_accept(cursor, (uint8_t)bytes.data[i]);
    }
    return true;
}

static bool matches(const fixture *f, const char *schema, const char *answer) {
    mr_grammar_cursor *cursor = start(f, schema);
    char *text = requote(answer);
    bool is_match = take_bytes(cursor, mr_str_of(text)) && allows(cursor, END);
    free(text);
    mr_grammar_cursor_destroy(cursor);
    return is_match;
}

static const struct {
    const char *schema, *good[6], *bad[8];
} cases[] = {
    {"{'type':'object'}",
     {"{}", " {'a': [1, -2.5e+10, true, null, {'': 'é'}]}", "{\n  'a': 1,\n\t'b': {}\n}"},
     {"[]", "{,}", "{'a':1,}", "{'a':01}", "{'a':1.}", "{} ", "{  }", "{\n\n}"}},
    {"{'properties':{'id':{'type':'integer'},'b':{'type':'null'},'idx':{'const':'x'}},'required':['b']}",
     {"{'b':null}", "{'id':1,'b':null,'idx':'x'}"},
     {"{}", "{'id':1}", "{'b':null,'id':1}", "{'idx':'x'}", "{'b':null,'b':null}", "{'b':null,'c':1}"}},
    {"{'properties':{'id':{'type':'null'},'é':false},'additionalProperties':{'type':'integer'},'required':['"
     "z']}",
     {"{'z':1}", "{'id':null,'z':1,'i':2,'idx':3,'x\\n':4}"},
     {"{'z':1,'id':2}", "{'z':1,'\\u0069d':2}", "{'z':1,'é':2}", "{'a':1,'z':1}", "{'z':null}",
      "{'z':1,'z':1}"}},
    {"{'type':'array','items':{'enum':[1,12,'red',0.1,null]},'minItems':1,'maxItems':3}",
     {"[1]", "[12,1,'red']", "[0.1, null ]"},
     {"[]", "[1,1,1,1]", "[2]", "['re']", "[121]", "[1 ,1]"}},
    {"{'prefixItems':[{'type':'boolean'},{'type':'string'}],'items':false,'minItems':1}",
     {"[true]", "[false,'']"},
     {"[]", "['']", "[true,'',1]"}},
    {"{'type':'string','minLength':2,'maxLength':3}",
     {"'ab'", "'é東🦉'", "'\\ud83e\\uDD89\\n\\u00e9'"},
     {"'é'", "'abcd'", "'a\n'", "'a\\ud83e'", "'a\\udd89'", "'a\\x'", "'a\xed\xa0\x80'", "'a\xc0\x80'"}},
    {"{'type':'integer','minimum':-15,'exclusiveMaximum':120.5}",
     {"-15", "0", "120", "13"},
     {"-16", "121", "-0", "00", "1.0", "1e1", "-"}},
    {"{'type':'integer'}", {"9223372036854775807", "-9223372036854775808"}, {"9223372036854775808"}},
    {"{'type':'number','exclusiveMinimum':0,'maximum':0.3}",
     {"0.3", "0.000000000000001", "0.30"},
     {"0", "0.0", "0.31", "0.300000000000001", "1e-1", "-0.1", "0.1000000000000001"}},
    {"{'type':'string','format':'date'}",
     {"'2024-02-29'", "'2000-02-29'", "'0001-12-31'"},
     {"'2023-02-29'", "'1900-02-29'", "'2024-04-31'", "'2024-13-01'", "'2024-00-01'", "'0000-01-01'"}},
    {"{'anyOf':[{'format':'date-time'},{'format':'uuid'}]}",
     {"'2024-01-02T23:59:59Z'", "'2024-01-02T00:00:00-05:30'", "'12345678-abcd-ABCD-0000-123456789abc'"},
     {"'2024-01-02T24:00:00Z'", "'2024-01-02T00:00:00'", "'1234567g-abcd-abcd-0000-123456789abc'"}},
    {"{'items':{'anyOf':[{'type':'integer'},{'type':'number'},{'enum':[12,'abc']},{'maxLength':1}]}}",
     {"[12,12,12,12,12,12,12,12,12,12,12,1.5,'abc','x']"},
     {"['ab']", "[null]"}},
    {"{'$ref':'#/$defs/a~1b%20c','$defs':{'a/b c':{'type':['array','null'],'items':{'$ref':'#'}}}}",
     {"null", "[[null,[]],null]"},
     {"[1]", "[[]"}},
    {"{'type':'string','enum':['red',1,'red'],'nullable':true,'x-note':1}", {"'red'", "null"}, {"1"}},
    {"{'oneOf':[{'type':'object','properties':{'k':{'const':1},'a':true}},"
     "{'type':'object','properties':{'k':{'const':2}}}]}",
     {"{'k':1,'a':[]}", "{'k':2}"},
     {"{}", "{'k':2,'a':1}"}},
    {"{'anyOf':[{'items':{'$ref':'#'}},{'items':{'$ref':'#'},'maxItems':9},{'$ref':'#'}]}",
     {"[[[[[[[[[[[[[]]]]]]]]]]]]]"},
     {"[[]"}},
};

static void answers_match_only_if_the_schema_allows_them(void **state) {
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        for (size_t j = 0; j < MR_COUNT(cases[i].good) && cases[i].good[j]; j++) {
            if (!matches(*state, cases[i].schema, cases[i].good[j])) fail_msg("refused %s", cases[i].good[j]);
        }
        for (size_t j = 0; j < MR_COUNT(cases[i].bad) && cases[i].bad[j]; j++) {
            if (matches(*state, cases[i].schema, cases[i].bad[j])) fail_msg("took %s", cases[i].bad[j]);
        }
    }
}

static void each_integer_matches_only_within_its_bounds(void **state) {
    test_rng rng = {1};
    for (int trial = 0; trial < 60; trial++) {
        int min = test_int(&rng, -1200, 1200), max = min + test_int(&rng, 0, trial % 2 ? 12 : 1200);
        char schema[80], answer[16];
        (void)snprintf(schema, sizeof schema, "{'type':'integer','minimum':%d,'maximum':%d}", min, max);
        const int values[] = {min - 1, min, max, max + 1, min / 10, max * 10, -min, test_int(&rng, min, max)};
        for (size_t i = 0; i < MR_COUNT(values); i++) {
            (void)snprintf(answer, sizeof answer, "%d", values[i]);
            assert_int_equal(matches(*state, schema, answer), values[i] >= min && values[i] <= max);
        }
    }
}

static void check_words(const fixture *f, mr_grammar_cursor *cursor, const float *logits) {
    for (int32_t token = 256; token < END; token++) {
        mr_grammar_cursor *copy = mr_grammar_cursor_copy(cursor);
        assert_int_equal(take_bytes(copy, mr_vocab_bytes(mr_tokenizer_vocab(f->tokenizer), token)),
                         logits[token] == 0);
        mr_grammar_cursor_destroy(copy);
    }
    assert_true(isinf(logits[CONTROL]) && isinf(logits[TAG]));
}

/* False if the answer did not end in time. Words are favoured, and so soon close what they open. */
static bool wander(const fixture *f, mr_grammar_cursor *cursor, test_rng *rng, mr_buf *answer) {
    for (int n_tokens = 0; !mr_grammar_cursor_is_finished(cursor); n_tokens++) {
        if (n_tokens == 60) return false;
        float logits[SIZE] = {0};
        assert_true(mr_grammar_cursor_mask(cursor, logits));
        if (test_int(rng, 0, 15) == 0) check_words(f, cursor, logits);
        int32_t token = test_int(rng, test_int(rng, 0, 1) * 256, END);
        while (logits[token] != 0) token = (token + 1) % SIZE;
        if (token == END) break;
        mr_buf_add_str(answer, mr_vocab_bytes(mr_tokenizer_vocab(f->tokenizer), token));
        mr_grammar_cursor_accept(cursor, token);
    }
    return true;
}

static void any_allowed_tokens_make_json_and_a_word_is_allowed_if_its_bytes_are(void **state) {
    test_rng rng = {2};
    int n_whole = 0;
    for (size_t trial = 0; trial < 12 * (MR_COUNT(cases) - 1); trial++) {
        mr_grammar_cursor *cursor = start(*state, cases[trial % (MR_COUNT(cases) - 1)].schema);
        mr_buf answer = {0};
        if (wander(*state, cursor, &rng, &answer)) {
            json_t *value = json_loadb(answer.data, answer.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
            if (!value) fail_msg("%s is not JSON", answer.data);
            json_decref(value);
            n_whole++;
        }
        mr_buf_free(&answer);
        mr_grammar_cursor_destroy(cursor);
    }
    assert_true(n_whole > 100);
}

static void check_refused(const fixture *f, const char *schema, const char *message) {
    mr_error err;
    assert_null(try_start(f, schema, &err));
    assert_int_equal(err.status, MR_BAD_JOB);
    assert_contains(err.message, message);
}

static void what_cannot_be_enforced_is_named(void **state) {
    static const char *const refusals[][2] = {
        {"{'properties':{'a':{'items':{'pattern':'x'}}}}",
         "at #/properties/a/items: pattern cannot be enforced"},
        {"{'uniqueItems':true}", "uniqueItems"},
        {"{'format':'email'}", "format \"email\""},
        {"{'maxlenght':1}", "did you mean maxLength?"},
        {"{'sentiment':'string'}", "goes in properties"},
        {"{'properties':{'a':'string'}}", "a schema must be an object"},
        {"{'type':'str'}", "type must be"},
        {"{'required':true}", "required must be a JSON array"},
        {"{'required':[1]}", "list of keys"},
        {"{'minItems':1.5}", "minItems must be a JSON integer"},
        {"{'minLength':-1}", "negative"},
        {"{'enum':['a'],'minLength':2}", "minLength cannot be enforced beside enum"},
        {"{'$ref':'#','type':'object'}", "beside $ref"},
        {"{'$ref':'http://example.com/a'}", "points to nothing"},
        {"{'items':{'$id':'a'}}", "$id"},
        {"{'allOf':[{},{}]}", "allOf"},
        {"{'oneOf':[{'type':'integer'},{'type':'number'}]}", "use anyOf"},
        {"{'type':'integer','minimum':1.2,'maximum':1.8}", "no answer can match"},
        {"{'properties':{'a':{'$ref':'#'}},'required':['a']}", "no answer can match"},
        {"{'type':'null','type':'null'}", "not valid JSON"},
        {"{'maximum':18446744073709551615}", "64 bits"},
    };
    for (size_t i = 0; i < MR_COUNT(refusals); i++) check_refused(*state, refusals[i][0], refusals[i][1]);
}

static void schemas_past_a_limit_are_refused(void **state) {
    const int sizes[] = {MR_MAX_SCHEMA_ALTERNATIVES + 1, MR_MAX_SCHEMA_PARTS};
    for (size_t i = 0; i < MR_COUNT(sizes); i++) {
        mr_buf schema = {0};
        for (int j = 0; j < sizes[i]; j++)
            mr_buf_printf(&schema, "%s{'const':%d}", j ? "," : "{'anyOf':[", j);
        mr_buf_add_text(&schema, "]}");
        check_refused(*state, schema.data, i ? "over 4096 schemas" : "over 256 alternatives");
        mr_buf_free(&schema);
    }
}

static void a_large_schema_has_few_of_one_of(void **state) {
    mr_buf schema = {0};
    mr_buf_printf(&schema, "{'title':'%*s','prefixItems':[true", MR_MAX_ONE_OF_BYTES / 100, "");
    for (int i = 0; i < 100; i++) mr_buf_add_text(&schema, ",{'oneOf':[{'const':1}]}");
    mr_buf_add_text(&schema, "]}");
    check_refused(*state, schema.data, "too many of oneOf");
    mr_buf_free(&schema);
}

static void a_cursor_outlives_its_schema_in_the_cache(void **state) {
    mr_grammar_cursor *cursor = start(*state, "{'const':'kept'}");
    for (int i = 0; i < 3 * MR_MAX_CACHED_GRAMMARS; i++) {
        char schema[32], answer[16];
        (void)snprintf(answer, sizeof answer, "%d", i % 3 ? i : 0);
        (void)snprintf(schema, sizeof schema, "{'const':%s}", answer);
        assert_true(matches(*state, schema, answer));
    }
    assert_true(take_bytes(cursor, MR_STR("\"kept\"")) && mr_grammar_cursor_is_finished(cursor));
    mr_grammar_cursor_destroy(cursor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_match_only_if_the_schema_allows_them),
        cmocka_unit_test(each_integer_matches_only_within_its_bounds),
        cmocka_unit_test(any_allowed_tokens_make_json_and_a_word_is_allowed_if_its_bytes_are),
        cmocka_unit_test(what_cannot_be_enforced_is_named),
        cmocka_unit_test(schemas_past_a_limit_are_refused),
        cmocka_unit_test(a_large_schema_has_few_of_one_of),
        cmocka_unit_test(a_cursor_outlives_its_schema_in_the_cache),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
