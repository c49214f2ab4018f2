/* The rows of a flag table that fill an mr_chat_options, which is `at` bytes into the group's struct. */
#pragma once

#include "cli/flags.h"
#include "engine/prompter.h"

#define MR_CHAT_TEMPLATE_FILE_FLAG(at)                                                                       \
    {                                                                                                        \
        "chat-template-file", NULL, MR_FLAG_TEXT, (at) + offsetof(mr_chat_options, template_file), "FILE",   \
            "a Jinja chat template, in place of the model's", 0, 0                                           \
    }

#define MR_CHAT_TEMPLATE_KWARGS_FLAG(at)                                                                     \
    {                                                                                                        \
        "chat-template-kwargs", NULL, MR_FLAG_TEXT, (at) + offsetof(mr_chat_options, template_kwargs),       \
            "JSON",                                                                                          \
            "variables for the chat template, such as {\"enable_thinking\": false}; a job's own override "   \
            "them",                                                                                          \
            0, 0                                                                                             \
    }

#define MR_CHAT_FLAGS(at) MR_CHAT_TEMPLATE_FILE_FLAG(at), MR_CHAT_TEMPLATE_KWARGS_FLAG(at)
