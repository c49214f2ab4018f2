/* libmillrace, through its one header. */
#include <fenv.h>
#include <inttypes.h>
#include <jansson.h>
#include <pthread.h>

#include "base/clock.h"
#include "lib/millrace.h"
#include "tests/unit/engine/toy_model.h"

enum { N_CALLERS = 4, N_JOBS = 24 };

#define SHORT_JOB "{\"prompt\": \"def\", \"max_tokens\": 3, \"ignore_eos\": true}"
#define LONG_FIELDS "\"prompt\": \"def\", \"max_tokens\": 100000, \"ignore_eos\": true"

static millrace_model *open_with(const char *const *settings) {
    char error[MILLRACE_ERROR_BYTES];
    millrace_model *model = millrace_open("toy.gguf", settings, error, sizeof error);
    if (!model) fail_msg("%s", error);
    return model;
}

/* One job at a time, and room for one that would outlast the test. */
static millrace_model *open_narrow(void) {
    return open_with((const char *[]){"threads=1", "parallel=1", "ctx-size=131072", NULL});
}

static millrace_job *submit(millrace_model *model, const char *json) {
    return millrace_submit(model, json, strlen(json), "unnamed");
}

static void assert_result_contains(millrace_job *job, const char *part) {
    assert_contains(millrace_job_result(job, MILLRACE_FOREVER), part);
    millrace_job_free(job);
}

static millrace_job *submit_varied(millrace_model *model, int number) {
    char *json = mr_sprintf("{\"id\": %d, \"prompt\": \"fed\", \"temperature\": 1, \"max_tokens\": %d, "
                            "\"stop\": \"ee\", \"logprobs\": true}",
                            number, 1 + number % 7);
    millrace_job *job = submit(model, json);
    free(json);
    return job;
}

/* Of all but the two fields that may differ between runs. Frees the job. */
static uint64_t digest(millrace_job *job) {
    json_t *result = json_loads(millrace_job_result(job, MILLRACE_FOREVER), JSON_ALLOW_NUL, NULL);
    json_object_del(result, "cached_tokens");
    json_object_del(result, "timings");
    char *text = json_dumps(result, 0);
    uint64_t hash = mr_hash(0, text, strlen(text));
    free(text);
    json_decref(result);
    millrace_job_free(job);
    return hash;
}

typedef struct {
    millrace_model *model;
    test_rng rng;
    uint64_t digests[N_JOBS]; /* 0 for a job that it gave up */
} caller;

static void *call(void *context) {
    caller *self = context;
    millrace_job *jobs[N_JOBS];
    for (int i = 0; i < N_JOBS; i++) jobs[i] = submit_varied(self->model, i);
    for (int i = 0; i < N_JOBS; i++) {
        size_t size = 0;
        if (test_int(&self->rng, 0, 1)) (void)millrace_job_text(jobs[i], test_int(&self->rng, 0, 2), &size);
        if (test_int(&self->rng, 0, 2)) {
            self->digests[i] = digest(jobs[i]);
        } else {
            millrace_job_free(jobs[i]);
        }
    }
    return NULL;
}

static void threads_that_share_a_model_get_the_answers_of_one_alone(void **state) {
    (void)state;
    millrace_model *model = open_with((const char *[]){"threads=2", "parallel=3", NULL});
    caller callers[N_CALLERS];
    pthread_t threads[N_CALLERS];
    for (int i = 0; i < N_CALLERS; i++) {
        callers[i] = (caller){.model = model, .rng = {(uint64_t)i << 20}};
        assert_int_equal(pthread_create(&threads[i], NULL, call, &callers[i]), 0);
    }
    for (int i = 0; i < N_CALLERS; i++) pthread_join(threads[i], NULL);
    int compared = 0;
    for (int number = 0; number < N_JOBS; number++) {
        uint64_t alone = digest(submit_varied(model, number));
        for (int i = 0; i < N_CALLERS; i++) {
            if (callers[i].digests[number]) assert_int_equal(callers[i].digests[number], alone);
            compared += callers[i].digests[number] != 0;
        }
    }
    assert_true(compared > N_JOBS);
    millrace_close(model);
}

static void the_pieces_add_up_to_the_text(void **state) {
    (void)state;
    millrace_model *model = open_with(NULL);
    size_t total = 0;
    for (int number = 0; number < N_JOBS; number++) {
        millrace_job *job = submit_varied(model, number);
        mr_buf text = {0};
        for (size_t size = 1; size > 0;) {
            const char *piece = millrace_job_text(job, MILLRACE_FOREVER, &size);
            mr_buf_add(&text, piece, size);
        }
        json_t *result = json_loads(millrace_job_result(job, 0), JSON_ALLOW_NUL, NULL);
        const json_t *whole = json_object_get(result, "text");
        assert_int_equal(text.size, json_string_length(whole));
        assert_memory_equal(mr_buf_str(&text).data, json_string_value(whole), text.size);
        total += text.size;
        json_decref(result);
        mr_buf_free(&text);
        millrace_job_free(job);
    }
    assert_true(total > N_JOBS);
    millrace_close(model);
}

static void the_hosts_rounding_mode_changes_no_answer(void **state) {
    (void)state;
    uint64_t digests[2];
    for (int i = 0; i < 2; i++) {
        assert_int_equal(fesetround(i == 0 ? FE_UPWARD : FE_TONEAREST), 0);
        millrace_model *model = open_with(NULL);
        millrace_job *job = submit_varied(model, 6);
        assert_non_null(millrace_job_result(job, MILLRACE_FOREVER));
        assert_int_equal(fesetround(FE_TONEAREST), 0); /* reading the result's numbers rounds too */
        digests[i] = digest(job);
        millrace_close(model);
    }
    assert_int_equal(digests[0], digests[1]);
}

static void a_bad_job_gets_a_result_that_says_why(void **state) {
    (void)state;
    millrace_model *model = open_with((const char *[]){"alias=first", "alias=second", NULL});
    assert_result_contains(submit(model, "{\"id\": \"a\", \"promt\": \"x\"}"), "{\"id\":\"a\",");
    assert_result_contains(submit(model, "{\"promt\": \"x\"}"), "{\"id\":\"unnamed\",");
    assert_result_contains(millrace_submit(model, NULL, 0, NULL), "invalid_job");
    assert_result_contains(submit(model, "{" LONG_FIELDS "}"), "too_long");
    assert_result_contains(submit(model, "{\"prompt\": \"x\", \"model\": \"other\"}"), "wrong_model");
    assert_result_contains(submit(model, "{\"prompt\": \"x\", \"max_tokens\": 1, \"model\": \"second\"}"),
                           "\"error\":null");
    millrace_close(model);
}

static void a_job_that_is_freed_makes_way_for_the_next(void **state) {
    (void)state;
    millrace_model *model = open_narrow();
    millrace_job *first = submit(model, "{" LONG_FIELDS "}"), *second = submit(model, SHORT_JOB);
    size_t size = 1;
    assert_null(millrace_job_result(second, 30));
    assert_null(millrace_job_text(second, 0, &size));
    millrace_job_free(first);
    assert_result_contains(second, "\"error\":null");
    millrace_close(model);
}

static void a_deadline_ends_a_running_job(void **state) {
    (void)state;
    millrace_model *model = open_narrow();
    char *json = mr_sprintf("{" LONG_FIELDS ", \"deadline\": %" PRId64 "}", mr_clock_unix_ms() + 50);
    assert_result_contains(submit(model, json), "deadline_passed");
    free(json);
    millrace_close(model);
}

static void jobs_outlive_their_model(void **state) {
    (void)state;
    millrace_model *model = open_narrow();
    millrace_job *finished = submit(model, SHORT_JOB), *unfinished[N_JOBS];
    assert_non_null(millrace_job_result(finished, MILLRACE_FOREVER));
    for (int i = 0; i < N_JOBS; i++) unfinished[i] = submit(model, "{\"id\": \"own\", " LONG_FIELDS "}");
    millrace_close(model);
    assert_result_contains(finished, "\"error\":null");
    for (int i = 0; i < N_JOBS; i++) {
        assert_contains(millrace_job_result(unfinished[i], 0), "{\"id\":\"own\",");
        assert_result_contains(unfinished[i], "cancelled");
    }
}

static void a_failure_to_open_names_its_cause(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"missing.gguf", NULL, "no such file"},
        {NULL, NULL, "no model was named"},
        {"toy.gguf", "thread=2", "did you mean threads?"},
        {"toy.gguf", "threads", "NAME=VALUE"},
        {"toy.gguf", "threads=many", "threads takes a whole number"},
        {"toy.gguf", "tensor-split=1,1", "name them with --rpc"},
        {"toy.gguf", "max-error-rate=0.5", "there is no setting"},
    };
    char error[MILLRACE_ERROR_BYTES];
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        assert_null(millrace_open(cases[i][0], (const char *[]){cases[i][1], NULL}, error, sizeof error));
        assert_contains(error, cases[i][2]);
    }
    assert_null(
        millrace_open("toy.gguf", (const char *[]){"threads=1", "threads=2", NULL}, error, sizeof error));
    assert_contains(error, "threads takes one value");
    assert_null(millrace_open("éé.gguf", NULL, error, 4));
    assert_string_equal(error, "é");
    assert_null(millrace_open("missing.gguf", NULL, NULL, 0));
}

static void keep_line(void *context, int level, const char *message) {
    mr_buf_printf(context, "%d %s\n", level, message);
}

static void the_log_goes_to_the_hosts_logger(void **state) {
    (void)state;
    mr_buf lines = {0};
    millrace_set_logger(keep_line, &lines);
    millrace_close(open_narrow());
    millrace_set_logger(NULL, NULL);
    assert_contains(mr_buf_str(&lines).data, "2 --ctx-size is 131072");
    assert_contains(mr_buf_str(&lines).data, "1 loaded toy.gguf");
    mr_buf_free(&lines);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_that_share_a_model_get_the_answers_of_one_alone),
        cmocka_unit_test(the_pieces_add_up_to_the_text),
        cmocka_unit_test(the_hosts_rounding_mode_changes_no_answer),
        cmocka_unit_test(a_bad_job_gets_a_result_that_says_why),
        cmocka_unit_test(a_job_that_is_freed_makes_way_for_the_next),
        cmocka_unit_test(a_deadline_ends_a_running_job),
        cmocka_unit_test(jobs_outlive_their_model),
        cmocka_unit_test(a_failure_to_open_names_its_cause),
        cmocka_unit_test(the_log_goes_to_the_hosts_logger),
    };
    return cmocka_run_group_tests(tests, enter_scratch_with_model, leave_scratch);
}
