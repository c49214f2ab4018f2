#include "engine/prompter.h"

#include "base/alloc.h"
#include "base/hash.h"

struct mr_prompter {
    mr_tokenizer *tokenizer;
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

mr_prompter *mr_prompter_create(const mr_gguf *gguf, mr_error *err) {
    mr_tokenizer *tokenizer = read_tokenizer(gguf, err);
    if (!tokenizer) return NULL;
    mr_prompter *prompter = mr_alloc(1, sizeof *prompter);
    prompter->tokenizer = tokenizer;
    prompter->hash = mr_tokenizer_hash(tokenizer);
    return prompter;
}

void mr_prompter_destroy(mr_prompter *prompter) {
    if (!prompter) return;
    mr_tokenizer_destroy(prompter->tokenizer);
    free(prompter);
}

bool mr_prompter_encode(const mr_prompter *prompter, const mr_request *request, mr_tokens *out,
                        mr_error *err) {
    if (!request->prompt.data)
        return mr_fail(err, MR_BAD_JOB, "chat templates are not supported: give a prompt");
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
