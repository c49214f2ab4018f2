/* An engine on the toy model, and jobs for it. */
#pragma once

#include "base/queue.h"
#include "engine/engine.h"
#include "tests/unit/engine/toy_model.h"

static inline mr_engine *create(mr_engine_options options) {
    mr_error err;
    options.model_path = options.model_path ? options.model_path : "toy.gguf";
    mr_engine *engine = mr_engine_create(&options, &err);
    if (!engine) fail_msg("%s", err.message);
    return engine;
}

static inline mr_request prompt_request(const char *prompt, int max_tokens) {
    mr_request request = mr_request_default();
    request.prompt = mr_str_copy(mr_str_of(prompt));
    request.max_tokens = max_tokens;
    request.sampling.temperature = 1;
    request.ignore_eos = true;
    return request;
}

static inline mr_completion answer(mr_engine *engine, mr_request request) {
    mr_completion completion;
    void *tag = NULL;
    assert_true(mr_engine_submit(engine, &request, engine));
    assert_true(mr_engine_poll(engine, MR_WAIT_FOREVER, &tag, &completion));
    assert_ptr_equal(tag, engine);
    return completion;
}

static inline void assert_error(mr_completion completion, mr_status status, const char *message) {
    assert_int_equal(completion.finish, MR_FINISH_ERROR);
    assert_int_equal(completion.error.status, status);
    assert_contains(completion.error.message, message);
    assert_null(completion.text.data);
    mr_completion_free(&completion);
}

static inline void collect_text(void *context, void *tag, mr_str text) {
    (void)tag;
    mr_buf_add_str(context, text);
}

/* Keeps the engine full until it has answered `count` requests, and destroys it. Returns a hash of their
 * digests, in order. `digest` frees its completion. */
static inline uint64_t answer_all(mr_engine *engine, int count, mr_request (*make)(int number),
                                  uint64_t (*digest)(mr_completion completion), mr_engine_stats *stats) {
    uint64_t *digests = mr_alloc((size_t)count, sizeof *digests);
    for (int submitted = 0, answered = 0; answered < count; answered++) {
        for (; submitted < count && (size_t)(submitted - answered) < mr_engine_capacity(engine);
             submitted++) {
            mr_request request = make(submitted);
            assert_true(mr_engine_submit(engine, &request, &digests[submitted]));
        }
        mr_completion completion;
        void *tag = NULL;
        assert_true(mr_engine_poll(engine, MR_WAIT_FOREVER, &tag, &completion));
        *(uint64_t *)tag = digest(completion);
    }
    *stats = mr_engine_get_stats(engine);
    mr_engine_destroy(engine);
    const uint64_t hash = mr_hash(0, digests, (size_t)count * sizeof *digests);
    free(digests);
    return hash;
}
