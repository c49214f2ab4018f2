#include "engine/perplexity.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "engine/sampler.h"

typedef struct {
    mr_runtime *runtime;
    const mr_perplexity_options *options;
    mr_sampler *sampler;
    int32_t *chunk, *pages;
    double sum, sum_of_squares; /* of surprisals */
} tally;

static bool score_chunk(tally *run, mr_error *err) {
    const mr_stage_limits *limits = &run->runtime->limits;
    const mr_perplexity_options *options = run->options;
    const int vocab_size = run->runtime->arch.vocab_size, end = limits->context_tokens - 1;
    for (int at = 0; at < end; at += limits->max_rows) {
        int n_rows = MR_MIN(limits->max_rows, end - at),
            first = MR_MIN(MR_MAX(at, options->first_scored), at + n_rows);
        mr_span span = {at, n_rows, at + n_rows - first, .page_table = 0};
        mr_step step = {&span,
                        run->chunk + at,
                        run->pages,
                        1,
                        n_rows,
                        span.n_outputs,
                        MR_CEIL_DIV(at + n_rows, MR_PAGE_TOKENS)};
        const float *logits = run->runtime->stage->run(run->runtime->stage, &step, NULL, err);
        if (!logits) return false;
        for (int i = first; i < at + n_rows; i++, logits += mr_logits_stride(vocab_size)) {
            if (!isfinite(logits[run->chunk[i + 1]]))
                return mr_fail(err, MR_BAD_MODEL, "the model's logits are not finite numbers");
            double surprisal = -mr_sampler_logprob(run->sampler, logits, run->chunk[i + 1]);
            run->sum += surprisal;
            run->sum_of_squares += surprisal * surprisal;
            if (options->on_logits && !options->on_logits(options->context, logits, vocab_size, err))
                return false;
        }
    }
    return true;
}

bool mr_perplexity_measure(mr_runtime *runtime, const int32_t *tokens, const mr_perplexity_options *options,
                           mr_perplexity *out, mr_error *err) {
    const size_t size = (size_t)runtime->limits.context_tokens, n_pages = MR_CEIL_DIV(size, MR_PAGE_TOKENS);
    tally run = {runtime, options, mr_sampler_create(runtime->kernels, runtime->arch.vocab_size),
                 mr_alloc(size, sizeof(int32_t)), .pages = mr_alloc(n_pages, sizeof(int32_t))};
    for (size_t i = 0; i < n_pages; i++) run.pages[i] = (int32_t)i;
    mr_tokens start = {0}; /* what the model puts before any text */
    bool ok = mr_tokenizer_encode(mr_prompter_tokenizer(runtime->prompter), mr_unmarked(MR_STR("")),
                                  MR_ENCODE_BOS, &start, err);
    for (size_t i = 0; ok && i < (size_t)options->n_chunks; i++) {
        memcpy(run.chunk, tokens + i * size, size * sizeof *tokens);
        if (start.count) run.chunk[0] = start.ids[0];
        ok = score_chunk(&run, err);
    }
    out->n_scored = (int64_t)options->n_chunks * ((int64_t)size - 1 - options->first_scored);
    double n = (double)out->n_scored, mean = run.sum / n;
    out->perplexity = exp(mean);
    out->standard_error =
        out->perplexity * sqrt(fmax(run.sum_of_squares / n - mean * mean, 0) / fmax(n - 1, 1));
    free(start.ids);
    free(run.chunk);
    free(run.pages);
    mr_sampler_destroy(run.sampler);
    return ok;
}
