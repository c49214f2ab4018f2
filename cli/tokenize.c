#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "cli/chat_flags.h"
#include "cli/engine_commands.h"
#include "cli/model_flags.h"
#include "cli/text_file.h"
#include "engine/prompter.h"
#include "schemas/job.h"

typedef struct {
    const char *file, *prompt;
    bool no_bos, no_parse_special, jobs;
    mr_chat_options chat;
} tokenize_flags;

static const mr_flag flag_table[] = {
    {"file", "f", MR_FLAG_TEXT, offsetof(tokenize_flags, file), "FILE",
     "take the text from this file, byte for byte (default: standard input)", 0, 0},
    {"prompt", "p", MR_FLAG_TEXT, offsetof(tokenize_flags, prompt), "TEXT", "take this text", 0, 0},
    {"no-bos", NULL, MR_FLAG_SWITCH, offsetof(tokenize_flags, no_bos), NULL,
     "leave out the tokens that the model adds to each text", 0, 0},
    {"no-parse-special", NULL, MR_FLAG_SWITCH, offsetof(tokenize_flags, no_parse_special), NULL,
     "read the names of control tokens as plain text", 0, 0},
    {"jobs", NULL, MR_FLAG_SWITCH, offsetof(tokenize_flags, jobs), NULL,
     "the text is jobs, one a line: print the ids that the engine sees for each, or null for a bad job", 0,
     0},
    MR_CHAT_FLAGS(offsetof(tokenize_flags, chat)),
    {0},
};

static bool check_flags(const tokenize_flags *flags, mr_error *err) {
    if (flags->file && flags->prompt) return mr_fail(err, MR_BAD_USAGE, "give --file or --prompt, not both");
    if (flags->jobs && (flags->no_bos || flags->no_parse_special)) {
        return mr_fail(err, MR_BAD_USAGE,
                       "--jobs shows what the engine sees, so leave out --no-bos and --no-parse-special");
    }
    return true;
}

static mr_prompter *load_prompter(const mr_model_flags *model, mr_error *err) {
    char *path = mr_model_flags_resolve(model, err);
    mr_gguf *gguf = path ? mr_gguf_open(path, err) : NULL;
    mr_prompter *prompter = gguf ? mr_prompter_create(gguf, err) : NULL;
    if (gguf && !prompter) mr_error_prefix(err, "%s", path);
    mr_gguf_close(gguf);
    free(path);
    return prompter;
}

static bool read_input(const tokenize_flags *flags, mr_buf *input, mr_error *err) {
    if (flags->prompt) {
        mr_buf_add_text(input, flags->prompt);
        return true;
    }
    const char *path = flags->file ? flags->file : "-";
    return flags->jobs ? mr_text_file_read(path, MR_MAX_TEXT_BYTES, input, err)
                       : mr_file_read(path, MR_MAX_TEXT_BYTES, input, err);
}

static void print_ids(const mr_tokens *tokens) {
    (void)putchar('[');
    for (size_t i = 0; i < tokens->count; i++) (void)printf(i ? ", %d" : "%d", tokens->ids[i]);
    (void)puts("]");
}

static int tokenize_text(const mr_prompter *prompter, const tokenize_flags *flags, mr_str text) {
    unsigned options = (flags->no_parse_special ? 0 : MR_ENCODE_CONTROLS) |
                       (flags->no_bos ? 0 : MR_ENCODE_BOS | MR_ENCODE_EOS);
    mr_error err;
    mr_tokens tokens = {0};
    bool ok = mr_tokenizer_encode(mr_prompter_tokenizer(prompter), mr_unmarked(text), options, &tokens, &err);
    if (ok) print_ids(&tokens);
    free(tokens.ids);
    return ok ? MR_EXIT_OK : mr_cli_report(&err);
}

static bool tokenize_job(const mr_prompter *prompter, mr_codec *codec, mr_str line, mr_error *err) {
    mr_job job;
    mr_tokens tokens = {0};
    bool ok =
        mr_job_decode(codec, line, &job, err) && mr_prompter_encode(prompter, &job.request, &tokens, err);
    if (ok) print_ids(&tokens);
    free(tokens.ids);
    mr_job_free(&job);
    return ok;
}

/* `text` has a NUL after it. */
static int tokenize_jobs(const mr_prompter *prompter, mr_str text) {
    mr_error err;
    mr_codec *codec = mr_codec_create(MR_FORMAT_JSON, &err);
    if (!codec) return mr_cli_report(&err);
    int status = MR_EXIT_OK;
    for (size_t at = 0, number = 1; at < text.size; number++) {
        const char *start = text.data + at, *end = memchr(start, '\n', text.size - at);
        mr_str line = {start, end ? (size_t)(end - start) : text.size - at};
        at += line.size + 1;
        if (strspn(start, " \t\r") == line.size || tokenize_job(prompter, codec, line, &err)) continue;
        (void)puts("null");
        (void)mr_cli_report(mr_error_prefix(&err, "job on line %zu", number));
        status = MR_EXIT_JOBS_FAILED;
    }
    mr_codec_destroy(codec);
    return status;
}

static int run(int argc, char **argv) {
    mr_model_flags model = {0};
    tokenize_flags flags = {0};
    mr_flag_group groups[] = {mr_model_flag_group(&model), {"Text", flag_table, &flags}};
    int status = MR_EXIT_OK;
    if (!mr_flags_parse(&mr_command_tokenize, argc, argv, groups, MR_COUNT(groups), NULL, &status))
        return status;

    mr_error err;
    mr_buf input = {0};
    mr_prompter *prompter = check_flags(&flags, &err) ? load_prompter(&model, &err) : NULL;
    if (!prompter || !mr_prompter_configure(prompter, &flags.chat, &err) ||
        !read_input(&flags, &input, &err)) {
        status = mr_cli_report(&err);
    } else if (flags.jobs) {
        status = tokenize_jobs(prompter, mr_buf_str(&input));
    } else {
        status = tokenize_text(prompter, &flags, mr_buf_str(&input));
    }
    mr_buf_free(&input);
    mr_prompter_destroy(prompter);
    return status;
}

const mr_command mr_command_tokenize = {
    .name = "tokenize",
    .summary = "print the token ids of a text, or of jobs",
    .arguments = "-m MODEL [-f FILE | -p TEXT]",
    .examples = "millrace tokenize -m model.gguf -p 'Hello, world'\n"
                "millrace tokenize -m model.gguf --jobs -f jobs.jsonl\n",
    .run = run,
};
