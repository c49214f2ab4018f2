/* Results, dead letters and metrics. */
#include <jansson.h>
#include <math.h>
#include <openssl/evp.h>

#include "schemas/dead_letter.h"
#include "schemas/metric.h"
#include "schemas/record.h"
#include "tests/unit/schemas/support.h"

static mr_logprob *random_logprobs(test_rng *rng, size_t *count, bool has_top) {
    *count = (size_t)test_int(rng, 0, 3);
    mr_logprob *list = mr_alloc(*count, sizeof *list);
    for (size_t i = 0; i < *count; i++) {
        list[i] = (mr_logprob){.logprob = test_float(rng) - 1, .bytes = random_text(rng, 0)};
        list[i].bytes.size /= 2;
        if (has_top) list[i].top = random_logprobs(rng, &list[i].n_top, false);
    }
    return list;
}

static mr_completion random_completion(test_rng *rng, bool has_samples) {
    mr_completion completion = {.finish = (mr_finish)test_int(rng, 0, 2),
                                .text = random_text(rng, 0),
                                .prompt_tokens = test_int(rng, 0, INT32_MAX),
                                .cached_tokens = test_int(rng, 0, 99),
                                .completion_tokens = test_int(rng, 0, 4),
                                .timings = {test_float(rng) + 1.0, (test_float(rng) + 1.0) * 1e7, 0.1}};
    if (completion.finish == MR_FINISH_ERROR)
        mr_error_set(&completion.error, MR_BAD_JOB, "%s", completion.text.data);
    if (coin(rng)) completion.reasoning = random_text(rng, 0);
    if (test_int(rng, 0, 3) == 0) {
        completion.n_embedding = 8;
        completion.embedding = mr_alloc(completion.n_embedding, sizeof(float));
        for (size_t i = 0; i < completion.n_embedding; i++) {
            completion.embedding[i] = ldexpf(test_float(rng), test_int(rng, -150, 127));
        }
    }
    if (coin(rng)) completion.logprobs = random_logprobs(rng, &completion.n_logprobs, true);
    if (coin(rng)) completion.prompt_logprobs = random_logprobs(rng, &completion.n_prompt_logprobs, true);
    completion.truncated_tokens = test_int(rng, 0, 1);
    if (coin(rng)) completion.scores = mr_alloc(completion.n_scores = 3, sizeof(mr_score));
    for (size_t i = 0; i < completion.n_scores; i++) {
        completion.scores[i] = (mr_score){mr_str_of(mr_sprintf("é \"%zu", 3 - i)),
                                          ldexpf(fabsf(test_float(rng)), test_int(rng, -160, 0))};
    }
    if (has_samples) completion.samples = mr_alloc(completion.n_samples = 2, sizeof completion);
    for (size_t i = 0; i < completion.n_samples; i++) completion.samples[i] = random_completion(rng, false);
    return completion;
}

static void a_result_prints_the_same_line_from_either_format(void **state) {
    (void)state;
    test_rng rng = {4};
    for (int i = 0; i < 400; i++) {
        mr_completion completion = random_completion(&rng, coin(&rng));
        mr_result result = {random_text(&rng, 0), random_metadata(&rng), "f", &completion};
        mr_buf written = {0};
        mr_result_encode(codecs[JSON], &result, &written);
        assert_true(mr_utf8_is_valid(mr_buf_str(&written)));
        assert_null(memchr(written.data, '\n', written.size));
        for (int format = 0; format < N_FORMATS; format++) {
            mr_result_summary summary;
            mr_buf line = result_line(format, &result, &summary);
            assert_same_text(mr_buf_str(&line), mr_buf_str(&written));
            assert_int_equal(summary.failed, completion.finish == MR_FINISH_ERROR);
            assert_int_equal(summary.prompt_tokens, completion.prompt_tokens);
            assert_int_equal(summary.cached_tokens, completion.cached_tokens);
            assert_int_equal(summary.completion_tokens, completion.completion_tokens);
            mr_buf_free(&line);
        }
        mr_buf_free(&written);
        mr_str_free(&result.id);
        mr_str_free(&result.metadata);
        mr_completion_free(&completion);
    }
}

static mr_buf print_float(float value) {
    mr_buf text = {0};
    json_t *number = mr_json_float(value);
    mr_json_print(&text, number);
    json_decref(number);
    return text;
}

static void floats_are_printed_short(void **state) {
    (void)state;
    const struct {
        float value;
        const char *text;
    } cases[] = {{0.1F, "0.1"}, {-0.0F, "-0.0"}, {-1e-7F, "-1e-7"}, {1.0F / 3, "0.33333334"}, {100, "100.0"}};
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_buf text = print_float(cases[i].value);
        assert_string_equal(text.data, cases[i].text);
        mr_buf_free(&text);
    }
}

static void floats_survive_json_bit_for_bit(void **state) {
    (void)state;
    test_rng rng = {5};
    for (int i = 0; i < TEST_TRIALS(50000); i++) {
        /* The first is one whose shortest decimal, 7.038531e-26, rounds otherwise by way of a double. */
        uint32_t bits = i ? (uint32_t)test_next(&rng) : 0x15AE43FD;
        float value = 0;
        memcpy(&value, &bits, sizeof value);
        if (!isfinite(value)) continue;
        mr_buf text = print_float(value);
        float read[] = {strtof(text.data, NULL), (float)strtod(text.data, NULL)};
        for (size_t j = 0; j < MR_COUNT(read); j++) assert_memory_equal(&read[j], &bits, sizeof bits);
        mr_buf_free(&text);
    }
}

static void assert_no_result(mr_str bytes, const char *message) {
    mr_buf line = {0};
    mr_result_summary summary;
    mr_error err;
    assert_false(mr_result_to_json(codecs[AVRO], bytes, &line, &summary, &err));
    assert_int_equal(err.status, MR_BAD_INPUT);
    assert_contains(err.message, message);
    assert_int_equal(line.size, 0);
}

static void other_records_are_not_taken_for_results(void **state) {
    (void)state;
    mr_job job = decode(MR_STR("{\"id\":\"a\",\"prompt\":\"p\"}"));
    for (int format = 0; format < N_FORMATS; format++) {
        mr_buf bytes = encode(format, &job);
        assert_no_result(mr_buf_str(&bytes), format == AVRO ? "is a Job, not a Result" : "some other record");
        mr_buf_free(&bytes);
    }
    assert_no_result(MR_STR("{\"id\":\"a\",\"finish_reason\":\"stop\",\"version\":2}"), "upgrade millrace");
    mr_job_free(&job);
}

static void fields_that_a_later_release_adds_to_a_json_result_are_kept(void **state) {
    (void)state;
    mr_str text = MR_STR("{\"id\":\"a\",\"finish_reason\":\"stop\",\"scores\":{\"yes\":0.33333334}}");
    mr_buf line = {0};
    mr_result_summary summary;
    mr_error err;
    assert_true(mr_result_to_json(codecs[AVRO], text, &line, &summary, &err));
    assert_same_text(mr_buf_str(&line), text);
    mr_buf_free(&line);
}

static void a_damaged_result_is_refused_or_printed_as_valid_json(void **state) {
    (void)state;
    test_rng rng = {6};
    int n_printed = 0;
    for (int i = 0; i < 4000; i++) {
        mr_completion completion = random_completion(&rng, coin(&rng));
        mr_result result = {MR_STR("a"), random_metadata(&rng), "f", &completion};
        mr_buf bytes = {0};
        mr_buf line = {0};
        mr_result_encode(codecs[i % N_FORMATS], &result, &bytes);
        for (size_t size = 0; i < 20 && size < bytes.size; size++)
            assert_no_result((mr_str){bytes.data, size}, "");
        mutate(&bytes, AVRO_HEADER_BYTES, &rng);
        mr_result_summary summary;
        mr_error err;
        if (mr_result_to_json(codecs[AVRO], mr_buf_str(&bytes), &line, &summary, &err)) {
            json_t *parsed = json_loadb(line.data, line.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
            if (!parsed) fail_msg("%s", line.data);
            json_decref(parsed);
            n_printed++;
        }
        mr_buf_free(&line);
        mr_buf_free(&bytes);
        mr_str_free(&result.metadata);
        mr_completion_free(&completion);
    }
    assert_in_range(n_printed, 100, 2000);
}

static json_t *read_fields(mr_record_kind kind, const mr_buf *bytes) {
    mr_error err;
    json_t *fields = mr_record_read_output(codecs[AVRO], kind, mr_buf_str(bytes), &err);
    if (!fields) fail_msg("%s", err.message);
    return fields;
}

/* Checks that the field holds the start of `whole`, and returns how much of it. */
static size_t kept_size(int format, const json_t *fields, const char *name, mr_str whole) {
    mr_str kept = mr_json_str(json_object_get(fields, name));
    assert_non_null(kept.data);
    unsigned char *decoded = mr_alloc(kept.size + 1, 1);
    if (format == JSON && kept.size) {
        int size = EVP_DecodeBlock(decoded, (const unsigned char *)kept.data, (int)kept.size);
        size -= (kept.data[kept.size - 1] == '=') + (kept.data[kept.size - 2] == '=');
        kept = (mr_str){(const char *)decoded, (size_t)size};
    }
    assert_true(kept.size <= whole.size);
    assert_true(mr_str_equal(kept, (mr_str){whole.data, kept.size}));
    free(decoded);
    return kept.size;
}

static void a_dead_letter_is_exact_or_cut_to_fit_and_says_which(void **state) {
    (void)state;
    test_rng rng = {7};
    char bytes[20000];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (char)test_next(&rng);
    mr_error error;
    mr_error_set(&error, MR_BAD_JOB, "bad");
    for (int i = 0; i < 1000; i++) {
        int format = i % N_FORMATS;
        mr_dead_letter letter = {.id = MR_STR("a"), .error = &error, .source = {"t", 1, 2}};
        letter.key = (mr_str){bytes, (size_t)test_int(&rng, 0, coin(&rng) ? 4 : 10000)};
        letter.value = (mr_str){bytes + 10000, (size_t)test_int(&rng, 0, coin(&rng) ? 4 : 10000)};
        size_t max_bytes = (size_t)test_int(&rng, 300, 20000);
        mr_buf whole = {0};
        mr_buf out = {0};
        mr_dead_letter_encode(codecs[format], &letter, SIZE_MAX, &whole);
        mr_dead_letter_encode(codecs[format], &letter, max_bytes, &out);
        bool must_cut = whole.size > max_bytes;
        assert_in_range(out.size, must_cut ? max_bytes - 32 : whole.size, max_bytes);

        json_t *fields = read_fields(MR_RECORD_DEAD_LETTER, &out);
        size_t kept =
            kept_size(format, fields, "key", letter.key) + kept_size(format, fields, "value", letter.value);
        assert_int_equal(kept < letter.key.size + letter.value.size, must_cut);
        assert_int_equal(json_is_true(json_object_get(fields, "truncated")), must_cut);
        assert_int_equal(json_integer_value(json_object_get(fields, "key_bytes")), letter.key.size);
        assert_int_equal(json_integer_value(json_object_get(fields, "value_bytes")), letter.value.size);
        json_decref(fields);
        mr_buf_free(&out);
        mr_buf_free(&whole);
    }
}

static void a_mean_over_no_steps_is_written_as_zero(void **state) {
    (void)state;
    for (int format = 0; format < N_FORMATS; format++) {
        mr_buf out = {0};
        mr_worker_metric_encode(codecs[format], &(mr_worker_metric){.mean_batch_size = NAN}, &out);
        json_t *fields = read_fields(MR_RECORD_METRIC, &out);
        const json_t *mean = json_object_get(fields, "mean_batch_size");
        assert_true(json_is_real(mean) && json_real_value(mean) == 0);
        json_decref(fields);
        mr_buf_free(&out);
    }
}

static mr_str random_bytes(test_rng *rng) {
    if (test_int(rng, 0, 4) == 0) return (mr_str){0};
    mr_buf bytes = {0};
    for (int n = test_int(rng, 0, 20); n > 0; n--)
        mr_buf_add_byte(&bytes, coin(rng) ? 0 : test_int(rng, 0, 255));
    return mr_buf_take(&bytes);
}

static void a_dead_letter_gives_back_the_jobs_own_bytes(void **state) {
    (void)state;
    test_rng rng = {8};
    const mr_error error = {MR_CRASHED, "twice"};
    for (int i = 0; i < 400; i++) {
        mr_dead_letter letter = {.id = MR_STR("a"), .error = &error, .source = {"t", 1, 2}};
        mr_str *parts[] = {&letter.key, &letter.value, &letter.schema_id};
        for (size_t j = 0; j < MR_COUNT(parts); j++) *parts[j] = random_bytes(&rng);
        mr_buf out = {0};
        mr_dead_letter_encode(codecs[i % N_FORMATS], &letter, SIZE_MAX, &out);
        mr_stored_letter back;
        mr_error err;
        if (!mr_dead_letter_decode(codecs[JSON], mr_buf_str(&out), &back, &err)) fail_msg("%s", err.message);
        assert_same_text(back.key, letter.key);
        assert_same_text(back.value, letter.value);
        assert_same_text(back.schema_id, letter.schema_id);
        assert_same_text(back.code, MR_STR("crashed_worker"));
        assert_int_equal(back.offset, 2);
        assert_false(back.truncated);
        mr_stored_letter_free(&back);
        mr_buf_free(&out);
        for (size_t j = 0; j < MR_COUNT(parts); j++) mr_str_free(parts[j]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_result_prints_the_same_line_from_either_format),
        cmocka_unit_test(floats_are_printed_short),
        cmocka_unit_test(floats_survive_json_bit_for_bit),
        cmocka_unit_test(other_records_are_not_taken_for_results),
        cmocka_unit_test(fields_that_a_later_release_adds_to_a_json_result_are_kept),
        cmocka_unit_test(a_damaged_result_is_refused_or_printed_as_valid_json),
        cmocka_unit_test(a_dead_letter_is_exact_or_cut_to_fit_and_says_which),
        cmocka_unit_test(a_mean_over_no_steps_is_written_as_zero),
        cmocka_unit_test(a_dead_letter_gives_back_the_jobs_own_bytes),
    };
    return cmocka_run_group_tests(tests, create_codecs, destroy_codecs);
}
