#include "tests/unit/schemas/support.h"

static void a_prompt_alone_gets_the_defaults(void **state) {
    (void)state;
    mr_job job = decode(MR_STR("{\"prompt\": \"hi\"}"));
    mr_job expected = {.request = mr_request_default()};
    expected.request.prompt = MR_STR("hi");
    assert_same_job(&job, &expected);
    assert_null(job.id.data);
    mr_job_free(&job);
}

static void every_field_reaches_its_place_in_the_request(void **state) {
    (void)state;
    mr_job job = decode(MR_STR(
        "{\"id\":\"r17\",\"messages\":[{\"role\":\"user\",\"content\":\"a\\u0000b\"}],\"max_tokens\":8,"
        "\"temperature\":0.7,\"top_k\":40,\"top_p\":0.9,\"min_p\":0.05,\"presence_penalty\":-1,"
        "\"frequency_penalty\":0.5,\"repetition_penalty\":1.1,\"seed\":-9223372036854775808,"
        "\"stop\":[\"x\",\"\\n\"],\"ignore_eos\":true,\"logprobs\":false,\"metadata\":{},\"version\":1}"));
    mr_job expected = {.metadata = MR_STR("{}"),
                       .request = {.id = MR_STR("r17"),
                                   .messages = &(mr_message){MR_STR("user"), MR_STR("a\0b")},
                                   .n_messages = 1,
                                   .max_tokens = 8,
                                   .sampling = {0.7F, 40, 0.9F, 0.05F, -1, 0.5F, 1.1F},
                                   .has_seed = true,
                                   .seed = INT64_MIN,
                                   .stops = (mr_str[]){MR_STR("x"), MR_STR("\n")},
                                   .n_stops = 2,
                                   .ignore_eos = true,
                                   .n_samples = 1}};
    assert_same_job(&job, &expected);
    mr_job_free(&job);
}

static void other_spellings_of_a_job_mean_the_same(void **state) {
    (void)state;
    static const char *const spellings[] = {
        "{\"id\":17,\"prompt\":\"p\",\"max_tokens\":8,\"stop\":[\"x\"]}",
        "{\"id\":\"17\",\"prompt\":\"p\",\"max_completion_tokens\":8,\"stop\":\"x\"}",
        "{\"id\":17,\"prompt\":\"p\",\"max_tokens\":8.0,\"max_completion_tokens\":8,\"stop\":\"x\"}",
        "{\"id\":17,\"pr\\u006fmpt\":\"p\",\"max_tokens\":8,\"stop\":\"x\"}",
        ("\xEF\xBB\xBF {\r\n\t\"id\" : 17 ,\"prompt\":\"p\",\"max_tokens\": 8\n,\"stop\":\"x\" }\r\n"),
        ("{\"id\":17,\"prompt\":\"p\",\"max_tokens\":8,\"stop\":\"x\",\"messages\":null,\"seed\":null,"
         "\"top_p\":null,\"metadata\":null,\"metadata_json_keys\":null,\"response_format\":null}"),
    };
    mr_job plain = decode(MR_STR("{\"id\":\"17\",\"prompt\":\"p\",\"max_tokens\":8,\"stop\":[\"x\"]}"));
    for (size_t i = 0; i < MR_COUNT(spellings); i++) {
        mr_job job = decode(mr_str_of(spellings[i]));
        assert_same_job(&job, &plain);
        mr_job_free(&job);
    }
    mr_job_free(&plain);
}

static void text_parts_are_joined_with_line_breaks(void **state) {
    (void)state;
    mr_job job = decode(MR_STR("{\"messages\":[{\"role\":\"user\",\"name\":null,\"content\":["
                               "{\"type\":\"text\",\"text\":\"a\"},{\"type\":\"text\",\"text\":\"b\"}]}]}"));
    assert_same_text(job.request.messages[0].content, MR_STR("a\nb"));
    mr_job_free(&job);
}

static void a_usual_role_may_have_any_case_and_another_stays_as_it_is(void **state) {
    (void)state;
    mr_job job = decode(MR_STR("{\"messages\":[{\"role\":\" User \",\"content\":\"\"},"
                               "{\"role\":\"User2\",\"content\":\"\"}]}"));
    assert_same_text(job.request.messages[0].role, MR_STR("user"));
    assert_same_text(job.request.messages[1].role, MR_STR("User2"));
    mr_job_free(&job);
}

static void a_deadline_is_a_time_with_a_zone_or_milliseconds(void **state) {
    (void)state;
    static const char *const spellings[] = {"1896112800250", "1896112800250.7", "\"2030-01-31T18:00:00.25Z\"",
                                            "\"2030-02-01 03:30:00.250999+09:30\""};
    for (size_t i = 0; i < MR_COUNT(spellings); i++) {
        char *text = mr_sprintf("{\"prompt\":\"\",\"model\":\"m\",\"deadline\":%s}", spellings[i]);
        mr_job job = decode(mr_str_of(text));
        assert_int_equal(job.deadline_unix_ms, 1896112800250);
        assert_same_text(job.model, MR_STR("m"));
        mr_job_free(&job);
        free(text);
    }
}

static void an_integer_id_keeps_all_its_digits(void **state) {
    (void)state;
    mr_job job = decode(MR_STR("{\"id\":-123456789012345678901234567890,\"prompt\":\"\"}"));
    assert_same_text(job.id, MR_STR("-123456789012345678901234567890"));
    mr_job_free(&job);
}

static void a_bad_field_is_explained_and_the_id_and_metadata_after_it_survive(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"\"promt\":\"p\"", "unknown field \"promt\": did you mean \"prompt\"?"},
        {"\"MaxTokens\":null", "did you mean \"max_tokens\"?"},
        {"\"customer\":1", "unknown field \"customer\": data of your own goes in the job's metadata"},
        {"\"tools\":[]", "does not support the field \"tools\""},
        {"\"prompt\":\"p\",\"model\":7", "model must be a string, but is a number"},
        {"\"prompt\":\"p\",\"deadline\":1896112800", "looks like seconds"},
        {"\"prompt\":\"p\",\"deadline\":1896112800000000", "looks like a smaller unit"},
        {"\"prompt\":\"p\",\"deadline\":\"2030-01-31T18:00:00\"", "a date and time with a zone"},
        {"\"prompt\":\"p\",\"deadline\":true", "deadline must be an integer"},
        {"\"chat_template_kwargs\":[]", "chat_template_kwargs: it must be an object, but is a list"},
        {"\"version\":2,\"novelty\":1", "version is 2"},
        {"\"seed\":null,\"seed\":2", "duplicate field \"seed\""},
        {"\"messages\":[{\"role\":\"a\",\"role\":\"b\"}]", "messages: duplicate object key"},
        {"\"prompt\":3", "prompt must be a string, but is a number"},
        {"\"prompt\":\"caf\xE9\"", "prompt: it is not UTF-8"},
        {"\"prompt\":\"\\ud83d\"", "prompt: invalid JSON: invalid Unicode"},
        {"\"prompt\\u0000x\":\"p\"", "a key has a NUL"},
        {"\"temperature\":NaN", "temperature: invalid JSON"},
        {"\"temperature\":\"0.7\"", "temperature must be a number, but is a string"},
        {"\"temperature\":1e39", "temperature is 1e+39, which is out of range"},
        {"\"prompt\":\"p\",\"top_p\":2", "top_p is 2, but must be from 0 to 1"},
        {"\"max_tokens\":true", "max_tokens must be an integer, but is true"},
        {"\"max_tokens\":1.5", "max_tokens is 1.5, but must be an integer"},
        {"\"max_tokens\":4294967297", "max_tokens is 4294967297, which does not fit 32 bits"},
        {"\"max_tokens\":1,\"max_completion_tokens\":2", "give one of them"},
        {"\"seed\":9223372036854775808", "seed: a number does not fit 64 bits"},
        {"\"seed\":9007199254740993.0", "must be an integer, in plain digits"},
        {"\"logprobs\":5", "logprobs must be true or false, but is a number"},
        {"\"stop\":1", "stop must be a string or a list of strings"},
        {"\"stop\":[\"a\",null]", "each item of stop must be a string, but is null"},
        {"\"messages\":\"hi\"", "messages must be a list, but is a string"},
        {"\"messages\":[\"hi\"]", "messages[0]: it must be an object with role and content"},
        {"\"messages\":[{\"role\":\"user\"}]", "messages[0]: it has no content"},
        {"\"messages\":[{\"content\":\"\"}]", "messages[0] has no role"},
        {"\"messages\":[{\"role\":\"user\",\"contents\":\"\"}]", "did you mean \"content\"?"},
        {"\"messages\":[{\"role\":\"user\",\"content\":[]}]", "it has no content"},
        {"\"messages\":[{\"role\":\"user\",\"content\":1}]", "a string or a list of text parts"},
        {"\"messages\":[{\"role\":\"user\",\"content\":[\"a\"]}]", "content[0]: it must be an object"},
        {"\"messages\":[{\"role\":\"user\",\"content\":[{\"type\":\"text\"}]}]",
         "content[0]: it has no text"},
        {"\"messages\":[{\"role\":\"user\",\"content\":[{\"type\":\"image_url\",\"image_url\":{}}]}]",
         "messages[0]: content[0]: its type is \"image_url\", but only text is supported"},
        {"\"seed\":1", "prompt"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        char *text = mr_sprintf("{%s, \"id\": 7, \"metadata\": {\"row\": 1}}", cases[i][0]);
        mr_job job = refuse(mr_str_of(text), MR_BAD_JOB, cases[i][1]);
        assert_same_text(job.id, MR_STR("7"));
        assert_same_text(job.metadata, MR_STR("{\"row\":1}"));
        mr_job_free(&job);
        free(text);
    }
}

static void what_is_no_job_is_told_apart(void **state) {
    (void)state;
    const struct {
        mr_str bytes;
        const char *message;
    } cases[] = {
        {{0}, "tombstone"},
        {MR_STR(""), "empty"},
        {MR_STR(" \r\n"), "empty"},
        {MR_STR("hello"), "neither a JSON object nor marked as Avro"},
        {MR_STR("[{\"prompt\":\"p\"}]"), "neither a JSON object"},
        {MR_STR("\0\0\0\0\1\2"), "schema registry"},
        {MR_STR("Obj\1\4"), "Avro container file"},
        {MR_STR("\xFF\xFE{\0"), "UTF-16"},
        {MR_STR("{\0\"\0"), "UTF-16"},
        {MR_STR("\xC3\1\1\2\3\4\5\6\7\10"), "unknown fingerprint 0102030405060708"},
        {MR_STR("{'prompt':'p'}"), "at byte 1: expected a field's name in double quotes"},
        {MR_STR("{\"prompt\":\"p\",}"), "expected a field's name"},
        {MR_STR("{\"prompt\" \"p\"}"), "expected ':'"},
        {MR_STR("{\"prompt\":}"), "expected a value"},
        {MR_STR("{\"prompt\":\"p\" \"seed\":1}"), "at byte 14: expected ',' or '}'"},
        {MR_STR("{\"prompt\":\"p\"}{\"prompt\":\"q\"}"), "nothing more after the object"},
        {MR_STR("{\"prompt\":\"p\",\"seed\":1\0}"), "raw NUL"},
        {MR_STR("{\"prompt\":\"p\",\"id\":1.5}"), "id must be a string or an integer"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) assert_refused(cases[i].bytes, MR_BAD_JOB, cases[i].message);
}

static void a_job_cut_anywhere_is_refused_and_never_misnamed(void **state) {
    (void)state;
    mr_str text = MR_STR("{\"id\":12345,\"metadata\":{\"row\":17,\"s\":\"t\"},\"prompt\":\"a\\\"b\"}");
    mr_job whole = decode(text);
    mr_buf records[] = {encode(AVRO, &whole), {0}};
    mr_buf_add_str(&records[JSON], text);
    for (int format = 0; format < N_FORMATS; format++) {
        for (size_t size = 0; size < records[format].size; size++) {
            mr_job job = refuse((mr_str){records[format].data, size}, MR_BAD_JOB, "");
            bool is_longest = size + 1 == records[format].size;
            if (job.id.data || is_longest) assert_same_text(job.id, whole.id);
            if (job.metadata.data || is_longest) assert_same_text(job.metadata, whole.metadata);
            mr_job_free(&job);
        }
        mr_buf_free(&records[format]);
    }
    mr_job_free(&whole);
}

/* {<start><repeated>...<end>,"id":"a","metadata":{}} */
static mr_buf job_with(const char *start, const char *repeated, size_t count, const char *end) {
    mr_buf text = {0};
    mr_buf_printf(&text, "{%s", start);
    add_repeated(&text, repeated, count);
    mr_buf_printf(&text, "%s,\"id\":\"a\",\"metadata\":{}}", end);
    return text;
}

static void assert_too_long_but_named(mr_buf text, const char *message) {
    mr_job job = refuse(mr_buf_str(&text), MR_JOB_TOO_LONG, message);
    assert_same_text(job.id, MR_STR("a"));
    assert_same_text(job.metadata, MR_STR("{}"));
    mr_job_free(&job);
    mr_buf_free(&text);
}

static void a_job_past_a_limit_keeps_its_id_and_metadata(void **state) {
    (void)state;
    assert_too_long_but_named(job_with("\"prompt\":\"", "x", MR_MAX_JOB_BYTES, "\""), "the limit is 900000");
    assert_too_long_but_named(job_with("\"stop\":[", "{},", MR_MAX_FIELD_VALUES, "0]"), "65536 values");
    assert_too_long_but_named(job_with("\"messages\":[", "{\"role\":\"a\",\"content\":\"\"},",
                                       MR_MAX_MESSAGES, "{\"content\":\"\"}]"),
                              "4097 messages");
    mr_buf opening = {0};
    mr_buf_add_text(&opening, "\"stop\":");
    add_repeated(&opening, "[", 400000);
    assert_too_long_but_named(job_with(opening.data, "]", 400000, ""), "nests 400000 deep");
    mr_buf_free(&opening);
}

static void an_id_past_its_limit_is_not_carried(void **state) {
    (void)state;
    mr_buf text = {0};
    mr_buf_add_text(&text, "{\"prompt\":\"\",\"id\":\"");
    add_repeated(&text, "x", MR_MAX_ID_BYTES + 1);
    mr_buf_add_text(&text, "\"}");
    mr_job job = refuse(mr_buf_str(&text), MR_JOB_TOO_LONG, "id has 4097 bytes");
    assert_null(job.id.data);
    assert_false(mr_job_id_is_valid(MR_STR("\xFF")));
    mr_job_free(&job);
    mr_buf_free(&text);
}

static void a_job_that_could_not_be_decoded_is_not_encoded(void **state) {
    (void)state;
    mr_buf prompt = {0};
    add_repeated(&prompt, "x", MR_MAX_JOB_BYTES);
    for (int format = 0; format < N_FORMATS; format++) {
        mr_buf out = {0};
        mr_buf_add_text(&out, "kept");
        mr_error err;
        mr_job job = {.request = mr_request_default()};
        assert_false(mr_job_encode(codecs[format], &job, &out, &err));
        job.request.prompt = mr_buf_str(&prompt);
        assert_false(mr_job_encode(codecs[format], &job, &out, &err));
        assert_int_equal(err.status, MR_JOB_TOO_LONG);
        job.request.prompt = MR_STR("p");
        job.metadata = MR_STR("{},\"seed\":1");
        assert_false(mr_job_encode(codecs[format], &job, &out, &err));
        assert_string_equal(out.data, "kept");
        mr_buf_free(&out);
    }
    mr_buf_free(&prompt);
}

static void random_jobs_survive_both_formats(void **state) {
    (void)state;
    test_rng rng = {1};
    for (int i = 0; i < TEST_TRIALS(1500); i++) {
        mr_job job = random_job(&rng);
        for (int format = 0; format < N_FORMATS; format++) assert_job_survives(format, &job);
        mr_job_free(&job);
    }
}

/* Whatever comes of a damaged job can be answered, and what is accepted can be sent on. */
static bool check_damaged(mr_str bytes) {
    mr_job job;
    mr_completion completion = {.finish = MR_FINISH_ERROR};
    bool accepted = try_decode(bytes, &job, &completion.error);
    if (!accepted) assert_in_range(completion.error.status, MR_BAD_JOB, MR_JOB_TOO_LONG);
    for (int format = 0; format < N_FORMATS; format++) {
        if (accepted) {
            assert_job_survives(format, &job);
            continue;
        }
        mr_result_summary summary;
        mr_buf line = result_line(format, &(mr_result){job.id, job.metadata, "", &completion}, &summary);
        if (job.metadata.data) assert_contains(line.data, job.metadata.data);
        mr_buf_free(&line);
    }
    mr_job_free(&job);
    return accepted;
}

static void damaged_jobs_are_refused_or_read_consistently(void **state) {
    (void)state;
    enum { N_TRIALS = TEST_TRIALS(5000) };
    test_rng rng = {2};
    for (int format = 0; format < N_FORMATS; format++) {
        int n_accepted = 0;
        for (int i = 0; i < N_TRIALS; i++) {
            mr_job job = random_job(&rng);
            mr_buf bytes = encode(format, &job);
            for (size_t size = 0; i < 20 && size < bytes.size; size++) {
                assert_false(check_damaged((mr_str){bytes.data, size}));
            }
            mutate(&bytes, format == AVRO ? AVRO_HEADER_BYTES : 0, &rng);
            n_accepted += check_damaged(mr_buf_str(&bytes));
            mr_buf_free(&bytes);
            mr_job_free(&job);
        }
        assert_in_range(n_accepted, N_TRIALS / 100, N_TRIALS / 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prompt_alone_gets_the_defaults),
        cmocka_unit_test(every_field_reaches_its_place_in_the_request),
        cmocka_unit_test(other_spellings_of_a_job_mean_the_same),
        cmocka_unit_test(text_parts_are_joined_with_line_breaks),
        cmocka_unit_test(a_usual_role_may_have_any_case_and_another_stays_as_it_is),
        cmocka_unit_test(a_deadline_is_a_time_with_a_zone_or_milliseconds),
        cmocka_unit_test(an_integer_id_keeps_all_its_digits),
        cmocka_unit_test(a_bad_field_is_explained_and_the_id_and_metadata_after_it_survive),
        cmocka_unit_test(what_is_no_job_is_told_apart),
        cmocka_unit_test(a_job_cut_anywhere_is_refused_and_never_misnamed),
        cmocka_unit_test(a_job_past_a_limit_keeps_its_id_and_metadata),
        cmocka_unit_test(an_id_past_its_limit_is_not_carried),
        cmocka_unit_test(a_job_that_could_not_be_decoded_is_not_encoded),
        cmocka_unit_test(random_jobs_survive_both_formats),
        cmocka_unit_test(damaged_jobs_are_refused_or_read_consistently),
    };
    return cmocka_run_group_tests(tests, create_codecs, destroy_codecs);
}
