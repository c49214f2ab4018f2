/* The fields of a job that shape its answer. Jobs are written here with ' for ". */
#include "schemas/response_format.h"
#include "tests/unit/schemas/support.h"

static mr_str job_with(const char *fields) {
    char *text = mr_sprintf("{%s%s}", strstr(fields, "'input'") ? "" : "'prompt':'p',", fields);
    for (char *at = text; (at = strchr(at, '\''));) *at = '"';
    return mr_str_of(text);
}

static void a_schema_keeps_its_key_order_and_its_digits_through_both_formats(void **state) {
    (void)state;
    mr_str text =
        job_with("'response_format': {'json_schema': {'name': 'schema', 'strict': true, 'description': "
                 "null, 'sch\\u0065ma': {'properties': {'z': {'maximum': 99999999999999999999}, "
                 "'a b': {'const': 1.10}}}}, 'type': 'json_schema'}");
    mr_job job = decode(text);
    assert_same_text(
        job.request.json_schema,
        MR_STR("{\"properties\":{\"z\":{\"maximum\":99999999999999999999},\"a b\":{\"const\":1.10}}}"));
    for (int format = 0; format < N_FORMATS; format++) assert_job_survives(format, &job);
    mr_job_free(&job);
    mr_str_free(&text);
}

static void what_openai_clients_send_by_default_asks_for_nothing(void **state) {
    (void)state;
    mr_str text = job_with("'n':1,'logit_bias':{},'top_logprobs':0,'response_format':{'type':'text'}");
    mr_job job = decode(text), plain = decode(MR_STR("{\"prompt\":\"p\"}"));
    assert_same_job(&job, &plain);
    mr_job_free(&job);
    mr_job_free(&plain);
    mr_str_free(&text);
}

static void a_wrong_field_or_combination_is_refused_by_name(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"'choice':['a']", "did you mean \"choices\"?"},
        {"'response-format':{}", "did you mean \"response_format\"?"},
        {"'choices':'a,b'", "choices must be a list of strings, but is a string"},
        {"'choices':[]", "choices is empty"},
        {"'choices':[1,2]", "each item of choices must be a string, but is a number"},
        {"'choices':['a','']", "choices[1] has 0 bytes"},
        {"'choices':['a','b','a']", "choices[2] repeats choices[0]"},
        {"'choices':['a\\u0000']", "choices[0] has a NUL"},
        {"'choices':['a'],'response_format':{'type':'json_object'}", "not generated: remove response_format"},
        {"'choices':['a'],'logprobs':true", "remove logprobs"},
        {"'choices':['a'],'logit_bias':{'1':1}", "remove logit_bias"},
        {"'choices':['a'],'n':2", "remove n"},
        {"'choices':['a'],'stop':'.'", "remove stop"},
        {"'choices':['a'],'ignore_eos':true", "remove ignore_eos"},
        {"'response_format':'json'", "response_format: it must be an object, but is a string"},
        {"'response_format':{'type':'object'}", "response_format: its type must be \"json_schema\""},
        {"'response_format':{'type':'json_object','schema':{}}", "takes no schema"},
        {"'response_format':{'type':'json_schema','schema':{}}", "it has no schema"},
        {"'response_format':{'type':'json_schema','json_schema':{'type':'object'}}", "it has no schema"},
        {"'response_format':{'type':'json_schema','json_schema':{'schema':'{}'}}", "must be an object"},
        {"'response_format':{'type':'json_schema','json_schema':{'schema':{},'strikt':true}}",
         "json_schema: unknown field \"strikt\": did you mean \"strict\"?"},
        {"'response_format':{'type':'json_object'},'stop':'}'", "where its JSON does: remove stop"},
        {"'response_format':{'type':'json_object'},'ignore_eos':true", "remove ignore_eos"},
        {"'n':0", "n is 0, but must be from 1 to 128"},
        {"'logprobs':true,'top_logprobs':21", "top_logprobs is 21, but must be from 0 to 20"},
        {"'top_logprobs':2", "top_logprobs adds to logprobs or prompt_logprobs"},
        {"'logit_bias':[[1,2]]", "logit_bias must be an object"},
        {"'logit_bias':{'yes':1}", "logit_bias: the key \"yes\" is no token's id"},
        {"'logit_bias':{'07':1}", "no token's id"},
        {"'logit_bias':{'4294967297':1}", "no token's id"},
        {"'logit_bias':{'7':false}", "logit_bias: 7 must be a number"},
        {"'logit_bias':{'7':101}", "logit_bias: token 7: its bias is 101, but must be from -100 to 100"},
        {"'max_tokens':0", "or 0 with prompt_logprobs"},
        {"'max_tokens':0,'prompt_logprobs':true,'n':2", "max_tokens is 0 generates no text: remove n"},
        {"'input':'a','choices':['a']", "input generates no text: remove choices"},
        {"'input':'a','prompt_logprobs':true", "remove prompt_logprobs"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_str text = job_with(cases[i][0]);
        assert_refused(text, MR_BAD_JOB, cases[i][1]);
        mr_str_free(&text);
    }
}

static void lists_past_their_limits_are_refused(void **state) {
    (void)state;
    static const struct {
        const char *start, *between, *end, *message;
        int count, digits;
    } cases[] = {
        {"'choices':['", "','", "']", "choices has 1025 strings", MR_MAX_CHOICES + 1, 1},
        {"'choices':['", "','", "']", "choices has 66000 bytes in all", 1000, 66},
        {"'logit_bias':{'", "':1,'", "':1}", "logit_bias has 1025 tokens", MR_MAX_LOGIT_BIASES + 1, 1},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_buf fields = {0};
        for (int j = 0; j < cases[i].count; j++)
            mr_buf_printf(&fields, "%s%0*d", j ? cases[i].between : cases[i].start, cases[i].digits, j);
        mr_buf_add_text(&fields, cases[i].end);
        mr_str text = job_with(fields.data);
        assert_refused(text, MR_BAD_JOB, cases[i].message);
        mr_str_free(&text);
        mr_buf_free(&fields);
    }
}

static void a_schema_cannot_reach_out_of_its_place(void **state) {
    (void)state;
    mr_buf out = {0};
    mr_error err;
    assert_false(mr_response_format_write(MR_STR("{},\"name\":{}"), &out, &err));
    assert_int_equal(out.size, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_schema_keeps_its_key_order_and_its_digits_through_both_formats),
        cmocka_unit_test(what_openai_clients_send_by_default_asks_for_nothing),
        cmocka_unit_test(a_wrong_field_or_combination_is_refused_by_name),
        cmocka_unit_test(lists_past_their_limits_are_refused),
        cmocka_unit_test(a_schema_cannot_reach_out_of_its_place),
    };
    return cmocka_run_group_tests(tests, create_codecs, destroy_codecs);
}
