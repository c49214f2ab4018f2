/* The parser and the renderer of chat templates. An input is a template, then optionally a NUL and a
 * message's content, and another NUL and the kwargs. */
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "engine/text/chat.h"
#include "tests/fuzz/fuzz.h"

/* Absent once none is left. */
static mr_str take_part(mr_str *rest) {
    mr_str part = *rest;
    const char *end = part.size ? memchr(part.data, '\0', part.size) : NULL;
    if (end) part.size = (size_t)(end - part.data);
    *rest = end ? (mr_str){end + 1, rest->size - part.size - 1} : (mr_str){0};
    return part;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mr_str rest = {(const char *)data, size};
    mr_str source = take_part(&rest), content = take_part(&rest);
    if (!content.data || !mr_utf8_is_valid(content)) content = MR_STR(" <think>é\n</think> 世 ");
    const mr_message messages[] = {{MR_STR("system"), MR_STR("Be brief.")},
                                   {MR_STR("user"), content},
                                   {MR_STR("assistant"), content},
                                   {MR_STR("user"), MR_STR("")}};
    const mr_chat chat = {.messages = messages,
                          .n_messages = MR_COUNT(messages),
                          .bos_token = MR_STR("<s>"),
                          .eos_token = MR_STR("</s>"),
                          .kwargs = rest};
    mr_error err = {0};
    mr_marked prompt = {0};
    mr_chat_template *chat_template = mr_chat_template_create(source, &err);
    bool ok = chat_template && mr_chat_template_render(chat_template, &chat, &prompt, &err);
    fuzz_check(ok || err.status != MR_OK);
    fuzz_check(mr_utf8_is_valid(ok ? mr_marked_str(prompt) : mr_str_of(err.message)));
    mr_chat_prompt_free(&prompt);
    mr_chat_template_destroy(chat_template);
    return 0;
}

void fuzz_seeds(void (*add)(mr_str input)) {
    add(MR_STR("{{ bos_token }}{% for m in messages if m.content %}\n  {%- if loop.first and m.role == "
               "'system' %}[{{ m.content | trim }}]"
               "{% elif '</think>' in m.content %}{{ m.content.split('</think>')[-1].lstrip() + eos_token }}"
               "{% else %}{% continue %}{% endif -%} {# a #}\n{% endfor %}"));
    add(MR_STR("{% macro f(a, b=[1, 2.5]) %}{{ a[::-1] ~ b | tojson(indent=1) }}{% endmacro %}"
               "{% set n = namespace(k={'x': (1,)}) %}{% for i, v in n.k.items() %}{% set n.k = f(i) * 2 "
               "%}{% endfor %}{{ n.k }}"));
    add(MR_STR("{% set s | upper %}{{ 7 // 2 % 3 ** 2 }} {{ '\\x41{}'.format(-1e3) | replace('A', 'é') | "
               "indent(2) }}{% endset %}"
               "{{ s | list | sort | unique | join(',') if s is string else none }}"));
    add(MR_STR(
        "{{ messages | selectattr('role', 'in', roles) | map(attribute='content') | first | title | e }}"
        "{{ tools | tojson }}{{ tools[0] | dictsort }}{{ strftime_now('%d %b %Y') }}\0Größe\0"
        "{\"roles\": [\"user\"], \"tools\": [{\"a\": 1.5, \"b\": null}], \"strftime_now\": \"2025-03-01\"}"));
}
