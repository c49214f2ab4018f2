#include "engine/prompter.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "engine/text/chat.h"

struct mr_prompter {
    mr_tokenizer *tokenizer;
    mr_chat_template *chat_template; /* NULL if it is missing or broken */
    mr_error chat_error;             /* then, why */
    uint64_t hash;
};

static bool read_settings(const mr_gguf *gguf, mr_tokenizer_spec *spec, mr_error *err) {
    static const char *const role_keys[MR_TOKEN_ROLES] = {
        [MR_ROLE_BOS] = "tokenizer.ggml.bos_token_id",
        [MR_ROLE_EOS] = "tokenizer.ggml.eos_token_id",
        [MR_ROLE_EOT] = "tokenizer.ggml.eot_token_id",
        [MR_ROLE_EOM] = "tokenizer.ggml.eom_token_id",
    };
    for (int role = 0; role < MR_TOKEN_ROLES; role++) {
        spec->roles[role] = MR_NO_TOKEN;
        if (!mr_gguf_int(gguf, role_keys[role], &spec->roles[role], err)) return false;
    }
    spec->has_add_bos = mr_gguf_has(gguf, "tokenizer.ggml.add_bos_token");
    return mr_gguf_string(gguf, "tokenizer.ggml.model", &spec->model, err) &&
           mr_gguf_string(gguf, "tokenizer.ggml.pre", &spec->pre, err) &&
           mr_gguf_bool(gguf, "tokenizer.ggml.add_bos_token", &spec->add_bos, err) &&
           mr_gguf_bool(gguf, "tokenizer.ggml.add_eos_token", &spec->add_eos, err);
}

static mr_tokenizer *read_tokenizer(const mr_gguf *gguf, mr_error *err) {
    mr_tokenizer_spec spec = {0};
    mr_str *tokens = NULL, *merges = NULL;
    int32_t *types = NULL;
    bool ok = read_settings(gguf, &spec, err) &&
              mr_gguf_strings(gguf, "tokenizer.ggml.tokens", &tokens, &spec.n_tokens, err) &&
              mr_gguf_ints(gguf, "tokenizer.ggml.token_type", &types, &spec.n_types, err) &&
              mr_gguf_strings(gguf, "tokenizer.ggml.merges", &merges, &spec.n_merges, err);
    spec.tokens = tokens;
    spec.types = types;
    spec.merges = merges;
    mr_tokenizer *tokenizer = ok ? mr_tokenizer_create(&spec, err) : NULL;
    free(tokens);
    free(types);
    free(merges);
    return tokenizer;
}

static void read_chat_template(mr_prompter *prompter, const mr_gguf *gguf) {
    mr_error *err = &prompter->chat_error;
    mr_str source = {0};
    if (!mr_gguf_string(gguf, "tokenizer.chat_template", &source, err)) return;
    if (source.size == 0) {
        mr_error_set(err, MR_BAD_INPUT, "the model has no chat template");
        return;
    }
    prompter->chat_template = mr_chat_template_create(source, err);
    prompter->hash = mr_hash(prompter->hash, source.data, source.size);
}

mr_prompter *mr_prompter_create(const mr_gguf *gguf, mr_error *err) {
    mr_tokenizer *tokenizer = read_tokenizer(gguf, err);
    if (!tokenizer) return NULL;
    mr_prompter *prompter = mr_alloc(1, sizeof *prompter);
    prompter->tokenizer = tokenizer;
    prompter->hash = mr_tokenizer_hash(tokenizer);
    read_chat_template(prompter, gguf);
    return prompter;
}

void mr_prompter_destroy(mr_prompter *prompter) {
    if (!prompter) return;
    mr_chat_template_destroy(prompter->chat_template);
    mr_tokenizer_destroy(prompter->tokenizer);
    free(prompter);
}

static mr_str role_text(const mr_prompter *prompter, mr_token_role role) {
    int32_t token = mr_tokenizer_role(prompter->tokenizer, role);
    return token == MR_NO_TOKEN ? (mr_str){0} : mr_prompter_bytes(prompter, token);
}

static bool encode_chat(const mr_prompter *prompter, const mr_request *request, mr_tokens *out,
                        mr_error *err) {
    if (!prompter->chat_template) {
        return mr_fail(err, MR_BAD_JOB, "%s, so give \"prompt\" in place of \"messages\"",
                       prompter->chat_error.message);
    }
    mr_chat chat = {request->messages, request->n_messages, role_text(prompter, MR_ROLE_BOS),
                    role_text(prompter, MR_ROLE_EOS)};
    mr_marked prompt;
    bool ok = mr_chat_template_render(prompter->chat_template, &chat, &prompt, err) &&
              mr_tokenizer_encode(prompter->tokenizer, prompt, MR_ENCODE_CONTROLS | MR_ENCODE_BOS, out, err);
    mr_chat_prompt_free(&prompt);
    return ok;
}

bool mr_prompter_encode(const mr_prompter *prompter, const mr_request *request, mr_tokens *out,
                        mr_error *err) {
    if (!request->prompt.data) return encode_chat(prompter, request, out, err);
    return mr_tokenizer_encode(prompter->tokenizer, mr_unmarked(request->prompt),
                               MR_ENCODE_CONTROLS | MR_ENCODE_BOS | MR_ENCODE_EOS, out, err);
}

const mr_tokenizer *mr_prompter_tokenizer(const mr_prompter *prompter) {
    return prompter->tokenizer;
}

int32_t mr_prompter_vocab_size(const mr_prompter *prompter) {
    return mr_tokenizer_vocab(prompter->tokenizer)->size;
}

mr_str mr_prompter_bytes(const mr_prompter *prompter, int32_t token) {
    return mr_vocab_bytes(mr_tokenizer_vocab(prompter->tokenizer), token);
}

bool mr_prompter_is_control(const mr_prompter *prompter, int32_t token) {
    return mr_tokenizer_vocab(prompter->tokenizer)->types[token] == MR_TOKEN_CONTROL;
}

bool mr_prompter_ends_generation(const mr_prompter *prompter, int32_t token) {
    return mr_tokenizer_ends_generation(prompter->tokenizer, token);
}

uint64_t mr_prompter_hash(const mr_prompter *prompter) {
    return prompter->hash;
}
