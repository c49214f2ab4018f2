/* A chat template: Jinja that turns messages into a prompt, as Hugging Face's apply_chat_template does with
 * add_generation_prompt. Any number of threads may render one template. */
#pragma once

#include "engine/text/marked.h"
#include "engine/text/message.h"

typedef struct mr_chat_template mr_chat_template;

/* All text is valid UTF-8. */
typedef struct {
    const mr_message *messages;
    size_t n_messages;
    mr_str bos_token, eos_token, unk_token, pad_token; /* undefined in the template if absent */
    mr_str default_kwargs, kwargs;                     /* see kwargs.h; the second overrides the first */
} mr_chat;

/* Keeps nothing of `source`. Fails with MR_BAD_INPUT on syntax that is wrong or not supported. */
mr_chat_template *mr_chat_template_create(mr_str source, mr_error *err);
void mr_chat_template_destroy(mr_chat_template *chat_template);

/* In *prompt, each byte that came from a message or the kwargs is marked. The roles system, user, assistant
 * and tool are not, since some templates build a control token from them. Release it with
 * mr_chat_prompt_free. Fails with MR_JOB_TOO_LONG at a limit, and else with MR_BAD_JOB. */
bool mr_chat_template_render(const mr_chat_template *chat_template, const mr_chat *chat, mr_marked *prompt,
                             mr_error *err);
void mr_chat_prompt_free(mr_marked *prompt);
