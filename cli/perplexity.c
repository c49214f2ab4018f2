#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/progress.h"
#include "cli/engine_commands.h"
#include "cli/engine_flags.h"
#include "cli/text_file.h"
#include "engine/perplexity.h"

enum { DEFAULT_CHUNK_TOKENS = 512, STEP_ROWS = 128 };

typedef struct {
    const char *file, *logits_path;
    int max_chunks, skip;
    mr_engine_options engine;
} perplexity_flags;

#define FLAG(field) offsetof(perplexity_flags, field)

static const mr_flag flag_table[] = {
    {"file", "f", MR_FLAG_TEXT, FLAG(file), "FILE",
     "the text, less its byte-order mark, CRs before LFs and last line end", 0, 0},
    {"ctx-size", "c", MR_FLAG_INT, FLAG(engine.context_tokens), "N", "tokens in a chunk (default: 512)", 2,
     MR_MAX_CONTEXT_TOKENS},
    {"threads", "t", MR_FLAG_INT, FLAG(engine.threads), "N",
     "compute threads (default, or 0: the CPUs that affinity and the cgroup allow)", 0, MR_MAX_THREADS},
    {"batch-size", "b", MR_FLAG_INT, FLAG(engine.batch_rows), "N", "tokens in one step (default: 128)", 1,
     MR_MAX_PARALLEL},
    MR_KV_TYPE_FLAGS(FLAG(engine.kv_types)),
    {"kernels", NULL, MR_FLAG_TEXT, FLAG(engine.kernels), "NAME", "a tier (default: the fastest here)", 0, 0},
    {"chunks", NULL, MR_FLAG_INT, FLAG(max_chunks), "N", "use only the first N chunks (default: all)", 1,
     INT32_MAX},
    {"skip", NULL, MR_FLAG_INT, FLAG(skip), "N",
     "positions at the start of each chunk that are not scored (default: half)", 0, MR_MAX_CONTEXT_TOKENS},
    {"save-logits", NULL, MR_FLAG_TEXT, FLAG(logits_path), "FILE",
     "write the scored positions' logits, as a NumPy .npy file", 0, 0},
    {0},
};

typedef struct {
    mr_new_file *file; /* may be NULL */
    mr_progress *progress;
    int64_t n_rows;
} logits_sink;

static bool write_npy_header(mr_new_file *file, int64_t n_rows, int n_columns, mr_error *err) {
    enum { SIZE = 128, PREFIX_SIZE = 10 };
    char *shape =
        mr_sprintf("{'descr': '<f4', 'fortran_order': False, 'shape': (%" PRId64 ", %d)}", n_rows, n_columns);
    char *header =
        mr_sprintf("\x93NUMPY%c%c%c%c%-*s\n", 1, 0, SIZE - PREFIX_SIZE, 0, SIZE - PREFIX_SIZE - 1, shape);
    bool ok = mr_new_file_write(file, header, SIZE, err);
    free(header);
    free(shape);
    return ok;
}

static bool take_logits(void *context, const float *logits, int vocab_size, mr_error *err) {
    logits_sink *sink = context;
    mr_progress_update(sink->progress, ++sink->n_rows);
    return !sink->file || mr_new_file_write(sink->file, logits, (size_t)vocab_size * sizeof *logits, err);
}

static bool measure(mr_runtime *runtime, const perplexity_flags *flags, const mr_tokens *tokens,
                    mr_error *err) {
    int size = runtime->limits.context_tokens, skip = flags->skip >= 0 ? flags->skip : size / 2;
    int n_chunks = MR_MIN((int)tokens->count / size, flags->max_chunks);
    if (skip >= size - 1)
        return mr_fail(err, MR_BAD_USAGE, "no position is left to score: raise --ctx-size or lower --skip");
    if (n_chunks == 0) {
        return mr_fail(err, MR_BAD_INPUT,
                       "%s has %zu tokens, but one chunk takes %d: give a longer text, or lower --ctx-size",
                       flags->file, tokens->count, size);
    }
    int64_t n_rows = (int64_t)n_chunks * (size - 1 - skip);
    if (flags->logits_path) mr_new_file_remove_leftovers(flags->logits_path);
    logits_sink sink = {.file = flags->logits_path ? mr_new_file_create(flags->logits_path, err) : NULL};
    bool ok = !flags->logits_path ||
              (sink.file && write_npy_header(sink.file, n_rows, runtime->arch.vocab_size, err));
    sink.progress = mr_progress_create("scoring", MR_PROGRESS_ROWS, 0, n_rows);
    mr_perplexity result;
    ok = ok &&
         mr_perplexity_measure(runtime, tokens->ids,
                               &(mr_perplexity_options){skip, n_chunks, take_logits, &sink}, &result, err) &&
         (!sink.file || mr_new_file_commit(sink.file, err));
    mr_progress_destroy(sink.progress);
    mr_new_file_destroy(sink.file);
    if (ok) {
        (void)printf("{\"perplexity\": %.4f, \"standard_error\": %.4f, \"scored_tokens\": %" PRId64
                     ", \"chunks\": %d, \"text_tokens\": %zu}\n",
                     result.perplexity, result.standard_error, result.n_scored, n_chunks, tokens->count);
    }
    return ok;
}

static int run(int argc, char **argv) {
    mr_model_flags model = {0};
    perplexity_flags flags = {.max_chunks = INT32_MAX,
                              .skip = -1,
                              .engine = {.context_tokens = DEFAULT_CHUNK_TOKENS, .batch_rows = STEP_ROWS}};
    mr_flag_group groups[] = {
        mr_model_flag_group(&model), {"Text", flag_table, &flags}, mr_rpc_flag_group(&model.rpc)};
    int status = MR_EXIT_OK;
    if (!mr_flags_parse(&mr_command_perplexity, argc, argv, groups, MR_COUNT(groups), NULL, &status))
        return status;

    mr_error err;
    if (!flags.file) return mr_cli_report(mr_error_set(&err, MR_BAD_USAGE, "give the text with --file"));
    flags.engine.kv_tokens = flags.engine.context_tokens;
    flags.engine.parallel = flags.engine.batch_rows; /* every row of a step may need logits */
    mr_buf text = {0};
    mr_tokens tokens = {0};
    mr_runtime *runtime = mr_text_file_read(flags.file, MR_MAX_TEXT_BYTES, &text, &err)
                              ? mr_cli_create_runtime(&model, &flags.engine, &err)
                              : NULL;
    bool ok = runtime &&
              mr_tokenizer_encode(mr_prompter_tokenizer(runtime->prompter), mr_unmarked(mr_buf_str(&text)),
                                  MR_ENCODE_BOS, &tokens, &err) &&
              measure(runtime, &flags, &tokens, &err);
    free(tokens.ids);
    mr_buf_free(&text);
    mr_runtime_destroy(runtime);
    return ok ? MR_EXIT_OK : mr_cli_report(&err);
}

const mr_command mr_command_perplexity = {
    .name = "perplexity",
    .summary = "measure how well a model predicts a text",
    .arguments = "-m MODEL -f FILE",
    .examples = "millrace perplexity -m model.gguf -f wiki.test.raw --chunks 20\n",
    .run = run,
};
