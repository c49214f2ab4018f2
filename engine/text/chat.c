#include "engine/text/chat.h"

#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "engine/text/jinja/eval.h"
#include "engine/text/kwargs.h"

struct mr_chat_template {
    mrj_run parsing; /* owns the tree */
    const mrj_node *statements;
};

/* ---- Parsing ---- */

typedef struct {
    mr_str source;
    const mrj_node *statements;
} parsing;

static void parse(mrj_run *run, void *context) {
    parsing *job = context;
    job->statements = mrj_parse(run, job->source);
}

static bool check_source(mr_str source, mr_error *err) {
    if (source.size > MR_MAX_TEMPLATE_BYTES) {
        return mr_fail(err, MR_BAD_INPUT, "the chat template is longer than the limit of %d bytes",
                       MR_MAX_TEMPLATE_BYTES);
    }
    return mr_utf8_is_valid(source) || mr_fail(err, MR_BAD_INPUT, "the chat template is not valid UTF-8");
}

mr_chat_template *mr_chat_template_create(mr_str source, mr_error *err) {
    if (!check_source(source, err)) return NULL;
    mr_chat_template *chat_template = mr_alloc(1, sizeof *chat_template);
    parsing job = {.source = source};
    if (!mrj_try(&chat_template->parsing, parse, &job, err)) {
        err->status = MR_BAD_INPUT;
        mr_chat_template_destroy(chat_template);
        return NULL;
    }
    chat_template->statements = job.statements;
    return chat_template;
}

void mr_chat_template_destroy(mr_chat_template *chat_template) {
    if (!chat_template) return;
    mrj_run_free(&chat_template->parsing);
    free(chat_template);
}

/* ---- Rendering ---- */

typedef struct {
    const mrj_node *statements;
    const mr_chat *chat;
    mr_kwargs *default_kwargs, *kwargs;
    mr_marked output;
} rendering;

/* Midnight on Friday 26 July 2024, so that a rerun gives the same prompt. It is also the date that the
 * templates of Llama 3.1 and 3.3 assume. */
static const struct tm fixed_date = {
    .tm_year = 124, .tm_mon = 6, .tm_mday = 26, .tm_wday = 5, .tm_yday = 207};

static mrj_value role_text(mrj_run *run, mr_str role) {
    static const char *const standard[] = {"system", "user", "assistant", "tool"};
    for (size_t i = 0; i < MR_COUNT(standard); i++) {
        if (mr_str_is(role, standard[i])) return mrj_literal(standard[i]);
    }
    return mrj_job_string(run, role);
}

static mrj_value message_list(mrj_run *run, const mr_chat *chat) {
    mrj_items messages = {0};
    for (size_t i = 0; i < chat->n_messages; i++) {
        mrj_items fields = {0};
        mrj_put(run, &fields, mrj_literal("role"), role_text(run, chat->messages[i].role));
        mrj_put(run, &fields, mrj_literal("content"), mrj_job_string(run, chat->messages[i].content));
        mrj_push(run, &messages, mrj_collection(run, MRJ_DICT, fields));
    }
    return mrj_collection(run, MRJ_LIST, messages);
}

static void define(mrj_run *run, mrj_scope *scope, const char *name, mrj_value value) {
    mrj_put(run, &scope->variables, mrj_literal(name), value);
}

static void define_token(mrj_run *run, mrj_scope *scope, const char *name, mr_str text) {
    if (text.data) define(run, scope, name, mrj_string(mr_unmarked(text)));
}

static void render(mrj_run *run, void *context) {
    rendering *job = context;
    const mr_chat *chat = job->chat;
    mrj_scope *scope = mrj_scope_begin(run, NULL);
    define(run, scope, "messages", message_list(run, chat));
    define(run, scope, "add_generation_prompt", mrj_bool(true));
    define(run, scope, "tools", mrj_none());
    define(run, scope, "documents", mrj_none());
    define_token(run, scope, "bos_token", chat->bos_token);
    define_token(run, scope, "eos_token", chat->eos_token);
    define_token(run, scope, "unk_token", chat->unk_token);
    define_token(run, scope, "pad_token", chat->pad_token);
    mr_kwargs_define(job->default_kwargs, run, scope);
    mr_kwargs_define(job->kwargs, run, scope);
    job->output = mrj_render(run, scope, job->statements);
}

/* One allocation holds the bytes, a NUL and the marks. */
static mr_marked copy_out(mr_marked text) {
    char *data = mr_alloc(text.size + 1, 2);
    uint8_t *from_job = (uint8_t *)data + text.size + 1;
    memcpy(data, text.data, text.size);
    if (text.from_job) memcpy(from_job, text.from_job, text.size);
    return (mr_marked){data, from_job, text.size};
}

bool mr_chat_template_render(const mr_chat_template *chat_template, const mr_chat *chat, mr_marked *prompt,
                             mr_error *err) {
    mrj_run run = {.line = 1, .now = fixed_date};
    rendering job = {.statements = chat_template->statements, .chat = chat};
    job.default_kwargs = mr_kwargs_create(chat->default_kwargs, err);
    if (job.default_kwargs) job.kwargs = mr_kwargs_create(chat->kwargs, err);
    bool ok = job.kwargs ? mrj_try(&run, render, &job, err) : mr_fail_in(err, "chat_template_kwargs");
    *prompt = ok ? copy_out(job.output) : (mr_marked){0};
    mrj_run_free(&run);
    mr_kwargs_destroy(job.default_kwargs);
    mr_kwargs_destroy(job.kwargs);
    return ok;
}

void mr_chat_prompt_free(mr_marked *prompt) {
    free((void *)prompt->data);
    *prompt = (mr_marked){0};
}
