#include <stdio.h>

#include "base/alloc.h"
#include "base/log.h"
#include "cli/engine_commands.h"
#include "cli/engine_flags.h"
#include "cli/text_file.h"

#define NO_SEED INT64_MIN

typedef struct {
    const char *prompt, *file, *system;
    bool chat;
    mr_flag_list stops;
    mr_request request;
} generate_flags;

#define FLAG(field) offsetof(generate_flags, field)
#define SAMPLING(field) FLAG(request.sampling.field)

static const mr_flag flag_table[] = {
    {"prompt", "p", MR_FLAG_TEXT, FLAG(prompt), "TEXT", "the text to continue", 0, 0},
    {"file", "f", MR_FLAG_TEXT, FLAG(file), "FILE",
     "take the prompt from a file (- is standard input), less its byte-order mark, CRs before LFs and last "
     "line end",
     0, 0},
    {"chat", NULL, MR_FLAG_SWITCH, FLAG(chat), NULL,
     "send the prompt as a user's message, through the chat template", 0, 0},
    {"system", "sys", MR_FLAG_TEXT, FLAG(system), "TEXT", "a system message; implies --chat", 0, 0},
    {"max-tokens", "n", MR_FLAG_INT, FLAG(request.max_tokens), "N",
     "the most tokens to generate (default: 512)", 1, MR_MAX_CONTEXT_TOKENS},
    {"temp", NULL, MR_FLAG_FLOAT, SAMPLING(temperature), "T", "temperature (default: 0, which is greedy)", 0,
     100},
    {"top-k", NULL, MR_FLAG_INT, SAMPLING(top_k), "N", "keep the N likeliest tokens (default: 0, all)", 0,
     INT32_MAX},
    {"top-p", NULL, MR_FLAG_FLOAT, SAMPLING(top_p), "P",
     "keep the likeliest tokens that add up to P (default: 1)", 0, 1},
    {"min-p", NULL, MR_FLAG_FLOAT, SAMPLING(min_p), "P",
     "keep tokens at least P times as likely as the first (default: 0)", 0, 1},
    {"presence-penalty", NULL, MR_FLAG_FLOAT, SAMPLING(presence_penalty), "X",
     "for a token already generated (default: 0)", -2, 2},
    {"frequency-penalty", NULL, MR_FLAG_FLOAT, SAMPLING(frequency_penalty), "X",
     "for each time that it was (default: 0)", -2, 2},
    {"repeat-penalty", NULL, MR_FLAG_FLOAT, SAMPLING(repetition_penalty), "X",
     "a job's repetition_penalty (default: 1, none)", 0.01, 100},
    {"seed", "s", MR_FLAG_INT64, FLAG(request.seed), "N", "for sampling (default: a hash of the prompt)", 0,
     0},
    {"stop", NULL, MR_FLAG_LIST, FLAG(stops), "TEXT", "end before this text; may be given several times", 0,
     0},
    {"ignore-eos", NULL, MR_FLAG_SWITCH, FLAG(request.ignore_eos), NULL,
     "go on after the model ends its answer", 0, 0},
    {0},
};

static void add_message(mr_request *request, const char *role, mr_str content) {
    request->messages = mr_realloc(request->messages, request->n_messages + 1, sizeof(mr_message));
    request->messages[request->n_messages++] = (mr_message){mr_str_copy(mr_str_of(role)), content};
}

static bool build_request(generate_flags *flags, mr_error *err) {
    if (!flags->prompt == !flags->file) return mr_fail(err, MR_BAD_USAGE, "give one of --prompt and --file");
    mr_buf text = {0};
    if (flags->prompt) mr_buf_add_text(&text, flags->prompt);
    bool ok = !flags->file || mr_text_file_read(flags->file, MR_MAX_JOB_BYTES, &text, err);

    mr_request *request = &flags->request;
    if (flags->system) add_message(request, "system", mr_str_copy(mr_str_of(flags->system)));
    if (flags->system || flags->chat) {
        add_message(request, "user", mr_buf_take(&text));
    } else {
        request->prompt = mr_buf_take(&text);
    }
    request->has_seed = request->seed != NO_SEED;
    request->stops = mr_alloc(flags->stops.count, sizeof(mr_str));
    for (; request->n_stops < flags->stops.count; request->n_stops++) {
        request->stops[request->n_stops] = mr_str_copy(mr_str_of(flags->stops.items[request->n_stops]));
    }
    if (!ok || mr_request_check(request, err)) return ok;
    err->status = MR_BAD_USAGE;
    return false;
}

static void print_text(void *context, void *tag, mr_str text) {
    (void)context;
    (void)tag;
    (void)fwrite(text.data, 1, text.size, stdout);
    (void)fflush(stdout);
}

static double per_second(int tokens, double ms) {
    return ms > 0 ? tokens * 1000.0 / ms : 0;
}

static int generate(mr_engine *engine, mr_request *request) {
    enum { CHECK_OUTPUT_MS = 100 };
    mr_engine_set_hooks(engine, (mr_engine_hooks){.on_text = print_text});
    mr_engine_submit(engine, request, NULL);
    mr_completion answer;
    void *tag = NULL;
    while (!mr_engine_poll(engine, CHECK_OUTPUT_MS, &tag, &answer)) {
        if (ferror(stdout)) return MR_EXIT_OK; /* no one is reading; main reports it */
    }
    int status = MR_EXIT_OK;
    if (answer.finish == MR_FINISH_ERROR) {
        status = mr_cli_report(&answer.error);
        if (answer.error.status != MR_UNAVAILABLE) status = MR_EXIT_JOBS_FAILED;
    } else {
        print_text(NULL, NULL, MR_STR("\n"));
        if (answer.reasoning.size) { /* standard output is the answer's alone */
            (void)fprintf(stderr, "The model's reasoning:\n%.*s\n", (int)answer.reasoning.size,
                          answer.reasoning.data);
        }
        int64_t n_steps =
            mr_engine_get_stats(engine).generated_tokens - 1; /* the first came with the prompt */
        mr_log(MR_LOG_INFO,
               "prompt: %d tokens in %.0f ms (%.1f a second); answer: %d tokens in %.0f ms (%.1f a second); "
               "finished by %s",
               answer.prompt_tokens, answer.timings.prompt_ms,
               per_second(answer.prompt_tokens, answer.timings.prompt_ms), answer.completion_tokens,
               answer.timings.generation_ms, per_second((int)n_steps, answer.timings.generation_ms),
               mr_finish_name(answer.finish));
    }
    mr_completion_free(&answer);
    return status;
}

static int run(int argc, char **argv) {
    mr_model_flags model = {0};
    mr_engine_options options = {0};
    generate_flags flags = {.request = mr_request_default()};
    flags.request.seed = NO_SEED;
    mr_flag_group groups[] = {mr_model_flag_group(&model),
                              {"Generation", flag_table, &flags},
                              mr_engine_flag_group(&options),
                              mr_rpc_flag_group(&model.rpc)};
    int status = MR_EXIT_OK;
    if (mr_flags_parse(&mr_command_generate, argc, argv, groups, MR_COUNT(groups), NULL, &status)) {
        mr_error err;
        mr_engine *engine = build_request(&flags, &err) ? mr_cli_create_engine(&model, &options, &err) : NULL;
        status = engine ? generate(engine, &flags.request) : mr_cli_report(&err);
        mr_engine_destroy(engine);
    }
    mr_request_free(&flags.request);
    free(flags.stops.items);
    return status;
}

const mr_command mr_command_generate = {
    .name = "generate",
    .summary = "answer one prompt, with no queue",
    .arguments = "-m MODEL (-p TEXT | -f FILE)",
    .examples = "millrace generate -m HuggingFaceTB/SmolLM2-135M-Instruct --chat -p 'What is a millrace?'\n"
                "millrace generate -m model.gguf -p 'Once upon a time' -n 64 --temp 0.8 --seed 1\n",
    .run = run,
};
