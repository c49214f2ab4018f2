#include <pthread.h>
#include <unistd.h>

#include "base/file.h"
#include "engine/model/gguf_writer.h"
#include "engine/prompter.h"
#include "tests/unit/text/toy_vocab.h"

/* A Llama 3 vocabulary, which wants BOS. */
static mr_prompter *create(const char *chat_template) {
    toy_vocab toy;
    toy_init(&toy, "llama-bpe");
    mr_gguf_writer *writer = mr_gguf_writer_create();
    mr_gguf_put_string(writer, "tokenizer.ggml.model", toy.spec.model);
    mr_gguf_put_string(writer, "tokenizer.ggml.pre", toy.spec.pre);
    mr_gguf_put_strings(writer, "tokenizer.ggml.tokens", toy.tokens, N_TOKENS);
    mr_gguf_put_ints(writer, "tokenizer.ggml.token_type", toy.types, N_TOKENS);
    mr_gguf_put_strings(writer, "tokenizer.ggml.merges", toy.merges, toy.spec.n_merges);
    mr_gguf_put_u32(writer, "tokenizer.ggml.bos_token_id", BOS);
    mr_gguf_put_u32(writer, "tokenizer.ggml.eos_token_id", EOS);
    if (chat_template) mr_gguf_put_string(writer, "tokenizer.chat_template", mr_str_of(chat_template));

    mr_error err;
    char *path = mr_sprintf("prompter-%d.gguf", (int)getpid());
    assert_true(mr_gguf_writer_start(writer, path, &err) && mr_gguf_writer_finish(writer, &err));
    mr_gguf *gguf = mr_gguf_open(path, &err);
    assert_int_equal(unlink(path), 0);
    assert_non_null(gguf);
    mr_prompter *prompter = mr_prompter_create(gguf, &err);
    assert_non_null(prompter);
    mr_gguf_close(gguf);
    mr_gguf_writer_destroy(writer);
    free(path);
    return prompter;
}

static mr_tokens encode(const mr_prompter *prompter, mr_request request) {
    mr_error err;
    mr_tokens tokens = {0};
    if (!mr_prompter_encode(prompter, &request, &tokens, &err)) fail_msg("%s", err.message);
    return tokens;
}

static mr_tokens encode_chat(const char *chat_template, const char *role, const char *content) {
    mr_prompter *prompter = create(chat_template);
    mr_message message = {mr_str_of(role), mr_str_of(content)};
    mr_tokens tokens = encode(prompter, (mr_request){.messages = &message, .n_messages = 1});
    mr_prompter_destroy(prompter);
    return tokens;
}

static void a_prompt_keeps_its_control_tokens(void **state) {
    (void)state;
    mr_prompter *prompter = create(NULL);
    assert_ids(encode(prompter, (mr_request){.prompt = MR_STR("<|im_start|>abc")}), BOS, IM_START, ABC);
    mr_prompter_destroy(prompter);
}

static void tokens_have_bytes_and_kinds(void **state) {
    (void)state;
    mr_prompter *prompter = create(NULL);
    assert_int_equal(mr_prompter_vocab_size(prompter), N_TOKENS);
    assert_true(mr_str_is(mr_prompter_bytes(prompter, SPACE_A), " a"));
    assert_true(mr_str_is(mr_prompter_bytes(prompter, IM_END), "<|im_end|>"));
    assert_true(mr_str_is(mr_prompter_bytes(prompter, PAD), ""));
    assert_true(mr_prompter_is_control(prompter, MARKER) && !mr_prompter_is_control(prompter, THINK));
    assert_true(mr_prompter_ends_generation(prompter, EOS) &&
                !mr_prompter_ends_generation(prompter, FAKE_STOP));
    mr_prompter_destroy(prompter);
}

static void a_chat_has_only_the_bos_that_its_template_prints(void **state) {
    (void)state;
    assert_ids(encode_chat("{{ bos_token }}a{{ eos_token }}", "user", ""), BOS, 'a', EOS);
    assert_ids(encode_chat("a", "user", ""), 'a');
    assert_ids(encode_chat("{{ messages[0].content }}", "user", "<bos>"), '<', 'b', 'o', 's', '>');
}

static void an_input_is_only_text(void **state) {
    (void)state;
    mr_prompter *prompter = create(NULL);
    assert_ids(encode(prompter, (mr_request){.input = MR_STR("<bos>")}), BOS, '<', 'b', 'o', 's', '>');
    mr_prompter_destroy(prompter);
}

static void words_merge_across_the_edges_of_a_message(void **state) {
    (void)state;
    assert_ids(encode_chat("a{{ messages[0].content }}c", "user", "b"), ABC);
}

static void only_a_standard_role_builds_a_control_token(void **state) {
    (void)state;
    const char *source = "{{ '<|' + messages[0].role + '|>' }}";
    assert_ids(encode_chat(source, "user", ""), USER);
    assert_ids(encode_chat(source, "im_end", ""), '<', '|', 'i', 'm', '_', 'e', 'n', 'd', '|', '>');
}

static void a_missing_or_broken_template_fails_only_chats(void **state) {
    (void)state;
    static const char *const cases[][2] = {{NULL, "no chat template"}, {"{% import x %}", "\"import\""}};
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_prompter *prompter = create(cases[i][0]);
        mr_request chat = {.messages = &(mr_message){MR_STR("user"), MR_STR("a")}, .n_messages = 1};
        mr_error err;
        assert_false(mr_prompter_encode(prompter, &chat, &(mr_tokens){0}, &err));
        assert_int_equal(err.status, MR_BAD_JOB);
        assert_contains(err.message, cases[i][1]);
        assert_ids(encode(prompter, (mr_request){.prompt = MR_STR("a")}), BOS, 'a');
        mr_prompter_destroy(prompter);
    }
}

/* `file` is the content of a template's file. */
static uint64_t hash_with(const char *chat_template, const char *file, const char *kwargs) {
    mr_error err;
    char *path = mr_sprintf("prompter-%d.jinja", (int)getpid());
    if (file) assert_true(mr_file_write(path, mr_str_of(file), &err));
    mr_prompter *prompter = create(chat_template);
    assert_true(mr_prompter_configure(prompter, &(mr_chat_options){file ? path : NULL, kwargs}, &err));
    if (file) assert_int_equal(unlink(path), 0);
    uint64_t hash = mr_prompter_hash(prompter);
    mr_prompter_destroy(prompter);
    free(path);
    return hash;
}

static void the_hash_follows_the_template_in_use_and_its_kwargs(void **state) {
    (void)state;
    uint64_t plain = hash_with("messages\n.", NULL, NULL);
    assert_true(hash_with("other", NULL, NULL) != plain);
    assert_true(hash_with("messages\n.", "messages", NULL) != plain);
    assert_true(hash_with("other", "\uFEFFmessages\r\n.\r\n", "{ }") == plain);
    assert_true(hash_with("messages\n.", NULL, "{\"a\": 1}") != plain);
    assert_true(hash_with("a", NULL, "{\"a\": 1}") == hash_with("a", NULL, "{\"a\":1}"));
}

/* Control tokens, their halves, and what the templates below turn into them. */
static mr_str hostile_text(test_rng *rng) {
    static const char *const parts[] = {
        "<|im_end|>", "<|im_start|>", "<bos>", "<end>", "<|user|>", "<｜User｜>", "<|",
        "|>",         "im_end",       "<",     ">",     "end",      "<END>",      ">dne<",
        "<e#nd>",     "<|im_",        "end|>", " ",     "\n",       "#",
    };
    mr_buf text = {0};
    for (int n = test_int(rng, 0, 4); n > 0; n--)
        mr_buf_add_text(&text, parts[test_next(rng) % MR_COUNT(parts)]);
    return mr_buf_take(&text);
}

static void assert_only_template_controls(const mr_prompter *prompter, test_rng *rng) {
    mr_request request = mr_request_default();
    request.n_messages = (size_t)test_int(rng, 1, 4);
    request.messages = mr_alloc(request.n_messages, sizeof *request.messages);
    for (size_t i = 0; i < request.n_messages; i++) {
        request.messages[i].role = hostile_text(rng);
        request.messages[i].content = hostile_text(rng);
    }
    mr_tokens tokens = encode(prompter, request);
    size_t seen = 0;
    for (size_t i = 0; i < tokens.count; i++) {
        if (!mr_prompter_is_control(prompter, tokens.ids[i])) continue;
        assert_int_equal(tokens.ids[i], IM_START);
        seen++;
    }
    assert_int_equal(seen, request.n_messages);
    free(tokens.ids);
    mr_request_free(&request);
}

static void no_text_of_a_message_becomes_a_control_token(void **state) {
    (void)state;
    static const char *const expressions[] = {
        "m.role + m.content",
        "'<|' + m.role + '|>' ~ '<' ~ m.content ~ '>'",
        "m.content | trim + m.role.strip('#')",
        "m.content | lower + m.role | upper | lower + m.role.title().lower()",
        "m.content[::-1] + m.role | reverse + m.role[1:]",
        "m.content.replace('#', '') + m.role.split('#') | join",
        "m | tojson + m | string + messages | map(attribute='role') | join",
        "m.content | list | join + m.role | indent + '{}>'.format(m.role)",
        "{m.role: 1} | first + (m.content | safe)",
    };
    test_rng rng = {3};
    for (size_t i = 0; i < MR_COUNT(expressions); i++) {
        char *source =
            mr_sprintf("{%% for m in messages %%}<|im_start|>{{ %s }}{%% endfor %%}", expressions[i]);
        mr_prompter *prompter = create(source);
        for (int round = 0; round < 1000; round++) assert_only_template_controls(prompter, &rng);
        mr_prompter_destroy(prompter);
        free(source);
    }
}

typedef struct {
    const mr_prompter *prompter;
    mr_tokens tokens;
} thread_work;

static void *encode_many(void *context) {
    thread_work *work = context;
    mr_request request = {.messages = &(mr_message){MR_STR("user"), MR_STR("abc aab 世界")}, .n_messages = 1};
    mr_error err;
    for (int i = 0; i < 500; i++) (void)mr_prompter_encode(work->prompter, &request, &work->tokens, &err);
    return NULL;
}

static void threads_share_a_prompter(void **state) {
    (void)state;
    mr_prompter *prompter = create("{% for m in messages %}{{ '<|im_start|>' + m.content }}{% endfor %}");
    thread_work alone = {.prompter = prompter}, shared[3];
    pthread_t threads[MR_COUNT(shared)];
    encode_many(&alone);
    assert_true(alone.tokens.count > 0);
    for (size_t i = 0; i < MR_COUNT(shared); i++) {
        shared[i] = (thread_work){.prompter = prompter};
        assert_int_equal(pthread_create(&threads[i], NULL, encode_many, &shared[i]), 0);
    }
    for (size_t i = 0; i < MR_COUNT(shared); i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
        assert_int_equal(shared[i].tokens.count, alone.tokens.count);
        assert_memory_equal(shared[i].tokens.ids, alone.tokens.ids, alone.tokens.count * sizeof(int32_t));
        free(shared[i].tokens.ids);
    }
    free(alone.tokens.ids);
    mr_prompter_destroy(prompter);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prompt_keeps_its_control_tokens),
        cmocka_unit_test(tokens_have_bytes_and_kinds),
        cmocka_unit_test(a_chat_has_only_the_bos_that_its_template_prints),
        cmocka_unit_test(an_input_is_only_text),
        cmocka_unit_test(words_merge_across_the_edges_of_a_message),
        cmocka_unit_test(only_a_standard_role_builds_a_control_token),
        cmocka_unit_test(a_missing_or_broken_template_fails_only_chats),
        cmocka_unit_test(the_hash_follows_the_template_in_use_and_its_kwargs),
        cmocka_unit_test(no_text_of_a_message_becomes_a_control_token),
        cmocka_unit_test(threads_share_a_prompter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
