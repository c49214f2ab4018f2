/* A model's text side, read from its GGUF file: a request becomes token ids, and ids become bytes.
 * It never changes once made and configured, so any number of threads may use it. */
#pragma once

#include "engine/model/gguf.h"
#include "engine/request.h"
#include "engine/text/tokenizer.h"

typedef struct mr_prompter mr_prompter;

/* Keeps nothing of `gguf`. A chat template that is missing or broken fails only chat requests. */
mr_prompter *mr_prompter_create(const mr_gguf *gguf, mr_error *err);
void mr_prompter_destroy(mr_prompter *prompter);

/* What the user sets for all chats. NULL leaves the model's own. */
typedef struct {
    const char *template_file;
    const char *template_kwargs; /* a JSON object; a request's own members override these */
} mr_chat_options;

/* Call it at most once, before any other use. Here a template that is broken is an error. */
bool mr_prompter_configure(mr_prompter *prompter, const mr_chat_options *options, mr_error *err);

/* Appends the tokens of a request that has passed mr_request_check:
 *
 *                 may spell control tokens    gets the BOS and EOS that the model adds
 *     prompt      yes                         yes, but no second BOS
 *     input       no                          yes
 *     messages    only the template may       no: only what the template prints */
bool mr_prompter_encode(const mr_prompter *prompter, const mr_request *request, mr_tokens *out,
                        mr_error *err);

/* For text that is not a request's. */
const mr_tokenizer *mr_prompter_tokenizer(const mr_prompter *prompter);

int32_t mr_prompter_vocab_size(const mr_prompter *prompter);
/* What a token spells, control tokens included. */
mr_str mr_prompter_bytes(const mr_prompter *prompter, int32_t token);
bool mr_prompter_is_control(const mr_prompter *prompter, int32_t token);
bool mr_prompter_ends_generation(const mr_prompter *prompter, int32_t token);

/* Of all that decides the functions above: the vocabulary, its settings, the chat template and
 * the options. */
uint64_t mr_prompter_hash(const mr_prompter *prompter);
