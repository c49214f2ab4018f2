/* What the record tests share: a codec of each format, and random jobs. */
#pragma once

#include "base/alloc.h"
#include "base/utf8.h"
#include "schemas/job.h"
#include "schemas/result.h"
#include "tests/test.h"

enum { AVRO = MR_FORMAT_AVRO, JSON = MR_FORMAT_JSON, N_FORMATS = 2, AVRO_HEADER_BYTES = 10 };

static mr_codec *codecs[N_FORMATS];

static inline int create_codecs(void **state) {
    (void)state;
    mr_error err;
    for (int format = 0; format < N_FORMATS; format++) {
        codecs[format] = mr_codec_create((mr_format)format, &err);
        if (!codecs[format]) fail_msg("%s", err.message);
    }
    return 0;
}

static inline int destroy_codecs(void **state) {
    (void)state;
    for (int format = 0; format < N_FORMATS; format++) mr_codec_destroy(codecs[format]);
    return 0;
}

/* Decodes from a block of exactly that size, so that a sanitizer sees any read past the end. */
static inline bool try_decode(mr_str bytes, mr_job *job, mr_error *err) {
    char *exact = bytes.size ? memcpy(mr_alloc(bytes.size, 1), bytes.data, bytes.size) : NULL;
    bool ok = mr_job_decode(codecs[AVRO], exact ? (mr_str){exact, bytes.size} : bytes, job, err);
    free(exact);
    return ok;
}

static inline mr_job decode(mr_str bytes) {
    mr_job job;
    mr_error err;
    if (!try_decode(bytes, &job, &err)) fail_msg("%s", err.message);
    return job;
}

/* Returns what could be read of the job. */
static inline mr_job refuse(mr_str bytes, mr_status status, const char *message) {
    mr_job job;
    mr_error err;
    if (try_decode(bytes, &job, &err)) fail_msg("accepted, though it should fail with \"%s\"", message);
    assert_contains(err.message, message);
    assert_int_equal(err.status, status);
    return job;
}

static inline void assert_refused(mr_str bytes, mr_status status, const char *message) {
    mr_job job = refuse(bytes, status, message);
    mr_job_free(&job);
}

static inline mr_buf encode(int format, const mr_job *job) {
    mr_buf out = {0};
    mr_error err;
    if (!mr_job_encode(codecs[format], job, &out, &err)) fail_msg("%s", err.message);
    return out;
}

static inline mr_buf result_line(int format, const mr_result *result, mr_result_summary *summary) {
    mr_buf record = {0};
    mr_buf line = {0};
    mr_error err;
    mr_result_encode(codecs[format], result, &record);
    if (!mr_result_to_json(codecs[JSON], mr_buf_str(&record), &line, summary, &err))
        fail_msg("%s", err.message);
    mr_buf_free(&record);
    return line;
}

static inline void assert_same_text(mr_str a, mr_str b) {
    if (!a.data != !b.data || !mr_str_equal(a, b)) {
        fail_msg("%s differs from %s", a.data ? a.data : "(absent)", b.data ? b.data : "(absent)");
    }
}

static inline void assert_same_job(const mr_job *a, const mr_job *b) {
    const mr_request *x = &a->request;
    const mr_request *y = &b->request;
    assert_same_text(a->metadata, b->metadata);
    assert_same_text(a->model, b->model);
    assert_int_equal(a->deadline_unix_ms, b->deadline_unix_ms);
    assert_same_text(x->id, y->id);
    assert_same_text(x->input, y->input);
    assert_same_text(x->template_kwargs, y->template_kwargs);
    assert_same_text(x->prompt, y->prompt);
    assert_int_equal(x->n_messages, y->n_messages);
    for (size_t i = 0; i < MR_MIN(x->n_messages, y->n_messages); i++) {
        assert_same_text(x->messages[i].role, y->messages[i].role);
        assert_same_text(x->messages[i].content, y->messages[i].content);
    }
    assert_int_equal(x->n_stops, y->n_stops);
    for (size_t i = 0; i < MR_MIN(x->n_stops, y->n_stops); i++) assert_same_text(x->stops[i], y->stops[i]);
    assert_memory_equal(&x->sampling, &y->sampling, sizeof x->sampling);
    assert_int_equal(x->max_tokens, y->max_tokens);
    assert_int_equal(x->has_seed, y->has_seed);
    assert_int_equal(x->seed, y->seed);
    assert_int_equal(x->ignore_eos, y->ignore_eos);
    assert_int_equal(x->logprobs, y->logprobs);
    assert_int_equal(x->prompt_logprobs, y->prompt_logprobs);
    assert_int_equal(x->top_logprobs, y->top_logprobs);
    assert_int_equal(x->n_samples, y->n_samples);
    assert_int_equal(x->truncate, y->truncate);
    assert_same_text(x->json_schema, y->json_schema);
    assert_int_equal(x->n_biases, y->n_biases);
    if (x->n_biases) assert_memory_equal(x->biases, y->biases, x->n_biases * sizeof *x->biases);
    assert_int_equal(x->n_choices, y->n_choices);
    for (size_t i = 0; i < MR_MIN(x->n_choices, y->n_choices); i++)
        assert_same_text(x->choices[i], y->choices[i]);
}

static inline void assert_job_survives(int format, const mr_job *job) {
    mr_buf bytes = encode(format, job);
    mr_job again = decode(mr_buf_str(&bytes));
    assert_same_job(job, &again);
    assert_same_text(again.id, job->request.id);
    mr_job_free(&again);
    mr_buf_free(&bytes);
}

static inline void add_repeated(mr_buf *out, const char *text, size_t count) {
    for (size_t i = 0; i < count; i++) mr_buf_add_text(out, text);
}

static inline bool coin(test_rng *rng) {
    return test_int(rng, 0, 1);
}

static inline mr_str random_text(test_rng *rng, int min_pieces) {
    const mr_str pieces[] = {MR_STR("a"),  MR_STR(" "),  MR_STR("\""),   MR_STR("\\"), MR_STR("\n"),
                             MR_STR("\0"), MR_STR("}]"), MR_STR("\x7F"), MR_STR("é"),  MR_STR("🙂")};
    mr_buf text = {0};
    for (int n = test_int(rng, min_pieces, 12); n > 0; n--) {
        mr_buf_add_str(&text, pieces[test_next(rng) % MR_COUNT(pieces)]);
    }
    return mr_buf_take(&text);
}

/* Canonical JSON: an object, or any value. */
static inline void add_random_json(mr_buf *out, test_rng *rng, int depth, bool is_object) {
    static const char *const leaves[] = {"null",
                                         "true",
                                         "17",
                                         "-0.0",
                                         "1.10",
                                         "1E+2",
                                         "123456789012345678901234567890",
                                         "\"17\"",
                                         "\"\"",
                                         "\"a \\\" ]} \\\\\"",
                                         "\"é\\u0000\\n\""};
    if (!is_object && (depth == 0 || coin(rng))) {
        mr_buf_add_text(out, leaves[test_next(rng) % MR_COUNT(leaves)]);
        return;
    }
    is_object = is_object || coin(rng);
    mr_buf_add_byte(out, is_object ? '{' : '[');
    for (int i = test_int(rng, 0, 4); i > 0; i--) {
        if (is_object) mr_buf_printf(out, "\"%c \\\"%d\":", test_int(rng, 'a', 'z'), i);
        add_random_json(out, rng, depth - 1, false);
        if (i > 1) mr_buf_add_byte(out, ',');
    }
    mr_buf_add_byte(out, is_object ? '}' : ']');
}

static inline mr_str random_metadata(test_rng *rng) {
    if (test_int(rng, 0, 3) == 0) return (mr_str){0};
    mr_buf text = {0};
    add_random_json(&text, rng, 3, true);
    return mr_buf_take(&text);
}

static inline mr_sampling random_sampling(test_rng *rng) {
    return (mr_sampling){.temperature = test_float(rng) + 1,
                         .top_k = test_int(rng, 0, 2),
                         .top_p = (test_float(rng) + 1) / 3,
                         .min_p = (test_float(rng) + 1) * 1e-40F,
                         .presence_penalty = coin(rng) ? -0.0F : test_float(rng),
                         .frequency_penalty = test_float(rng) * 2,
                         .repetition_penalty = test_float(rng) + 2};
}

/* Adds those of the fields that shape an answer which go with what the request has. */
static inline void add_random_shape(mr_request *request, test_rng *rng) {
    const bool is_free_text = request->n_stops || request->ignore_eos;
    request->prompt_logprobs = coin(rng);
    if (request->prompt_logprobs || request->logprobs) request->top_logprobs = test_int(rng, 0, 20);
    if (!is_free_text && !request->logprobs) {
        request->n_choices = (size_t)test_int(rng, 1, 3);
        request->choices = mr_alloc(request->n_choices, sizeof(mr_str));
        for (size_t i = 0; i < request->n_choices; i++)
            request->choices[i] = mr_str_of(mr_sprintf("é \"%zu", 3 - i));
        return;
    }
    if (!is_free_text) request->json_schema = random_metadata(rng);
    if (coin(rng)) request->n_samples = test_int(rng, 1, MR_MAX_SAMPLES);
    request->n_biases = (size_t)test_int(rng, 0, 2);
    request->biases = mr_alloc(request->n_biases, sizeof(mr_bias));
    for (size_t i = 0; i < request->n_biases; i++)
        request->biases[i] = (mr_bias){i ? 0 : test_int(rng, 1, 999999), test_float(rng) * 100};
}

static inline mr_job random_job(test_rng *rng) {
    mr_job job = {.request = mr_request_default(), .metadata = random_metadata(rng)};
    mr_request *request = &job.request;
    if (coin(rng)) request->id = random_text(rng, 0);
    request->n_messages = coin(rng) ? (size_t)test_int(rng, 1, 3) : 0;
    request->messages = mr_alloc(3, sizeof *request->messages);
    for (size_t i = 0; i < request->n_messages; i++) {
        request->messages[i].role = random_text(rng, 1);
        request->messages[i].content = random_text(rng, 0);
    }
    if (!request->n_messages) request->prompt = random_text(rng, 0);
    request->n_stops = (size_t)test_int(rng, 0, 2);
    request->stops = mr_alloc(2, sizeof *request->stops);
    for (size_t i = 0; i < request->n_stops; i++) request->stops[i] = random_text(rng, 1);
    if (coin(rng)) request->sampling = random_sampling(rng);
    if (coin(rng)) request->max_tokens = test_int(rng, 1, INT32_MAX);
    request->has_seed = coin(rng);
    if (request->has_seed && coin(rng)) request->seed = (int64_t)test_next(rng);
    request->ignore_eos = coin(rng);
    request->logprobs = coin(rng);
    if (request->n_messages) request->template_kwargs = random_metadata(rng);
    if (!request->n_messages && !request->n_stops && !request->logprobs) {
        request->input = request->prompt;
        request->prompt = (mr_str){0};
    }
    if (!request->input.data) add_random_shape(request, rng);
    request->truncate = coin(rng);
    if (coin(rng)) job.model = random_text(rng, 1);
    if (coin(rng)) job.deadline_unix_ms = 1700000000000 + test_int(rng, 0, INT32_MAX);
    return job;
}

/* Changes, adds or removes a byte or a few, after the first `kept`. */
static inline void mutate(mr_buf *bytes, size_t kept, test_rng *rng) {
    static const char telling[] = "\x00\x01\x02\x7F\x80\xFF\"\\{}[],: 1e-";
    for (int n = test_int(rng, 1, 3); n > 0 && bytes->size > kept; n--) {
        size_t at = kept + test_next(rng) % (bytes->size - kept);
        int action = test_int(rng, 0, 3);
        if (action == 0) {
            memmove(bytes->data + at, bytes->data + at + 1, bytes->size - at - 1);
            mr_buf_truncate(bytes, bytes->size - 1);
            continue;
        }
        if (action == 1) {
            mr_buf_extend(bytes, 1);
            memmove(bytes->data + at + 1, bytes->data + at, bytes->size - at - 1);
        }
        bytes->data[at] =
            (char)(coin(rng) ? telling[test_next(rng) % sizeof telling] : test_int(rng, 0, 255));
    }
}
