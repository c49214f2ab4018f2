/* tests/e2e/test_templates.py checks what templates print, against Python's Jinja. */
#include "base/alloc.h"
#include "base/utf8.h"
#include "engine/text/chat.h"
#include "tests/test.h"

static bool render_chat(mr_str source, const mr_chat *chat, mr_marked *prompt, mr_error *err) {
    *prompt = (mr_marked){0};
    mr_chat_template *chat_template = mr_chat_template_create(source, err);
    bool ok = chat_template && mr_chat_template_render(chat_template, chat, prompt, err);
    mr_chat_template_destroy(chat_template);
    return ok;
}

static const char *kwargs; /* for the next rendering only */

/* In `source`, c is the content of the one message. */
static bool render(const char *source, const char *content, mr_marked *prompt, mr_error *err) {
    mr_message message = {MR_STR("user"), mr_str_of(content)};
    char *whole = mr_sprintf("{%% set c = messages[0].content %%}%s", source);
    bool ok = render_chat(mr_str_of(whole),
                          &(mr_chat){.messages = &message, .n_messages = 1, .kwargs = mr_str_of(kwargs)},
                          prompt, err);
    kwargs = NULL;
    free(whole);
    return ok;
}

/* `expected` has each run of marked bytes between « and ». */
static void assert_marks(const char *source, const char *content, const char *expected) {
    mr_error err;
    mr_marked prompt;
    if (!render(source, content, &prompt, &err)) fail_msg("%s", err.message);
    mr_buf shown = {0};
    for (size_t i = 0; i < prompt.size; i++) {
        if (prompt.from_job[i] && (i == 0 || !prompt.from_job[i - 1])) mr_buf_add_text(&shown, "«");
        mr_buf_add_byte(&shown, prompt.data[i]);
        if (prompt.from_job[i] && (i + 1 == prompt.size || !prompt.from_job[i + 1]))
            mr_buf_add_text(&shown, "»");
    }
    assert_string_equal(mr_buf_str(&shown).data, expected);
    mr_buf_free(&shown);
    mr_chat_prompt_free(&prompt);
}

static void assert_fails(const char *source, mr_status status, const char *cause) {
    mr_error err;
    mr_marked prompt;
    assert_false(render(source, "text", &prompt, &err));
    assert_contains(err.message, cause);
    assert_int_equal(err.status, status);
}

static void marks_follow_each_byte(void **state) {
    (void)state;
    assert_marks("{{ '<' + c + '>' ~ c }}", "é", "<«é»>«é»");
    assert_marks("{{ (' x' + c) | trim }}", "ab ", "x«ab»");
    assert_marks("{{ ('xy' + c)[1:3] }} {{ ('xy' + c)[::-1] }} {{ c[-1] }}", "ab", "y«a» «ba»yx «b»");
    assert_marks("{{ (c + ',z').split(',') | join('-') }}", "a,b", "«a»-«b»-z");
    assert_marks("{{ c.replace('b', '<x>') }} {{ 'p.q' | replace('.', c) }}", "abc", "«a»<x>«c» p«abc»q");
    assert_marks("{{ {'k': c} | tojson }} {{ [c] }}", "a\n", "{\"k\": \"«a\\n»\"} ['«a\\n»']");
    assert_marks("{{ ('x' + c) | upper }} {{ (c + 'X') | capitalize }}", "ßa", "X«SSA» «Ssa»x");
    assert_marks("{{ '[{}]'.format(c) }} {{ c | indent(1) }} {{ c | e }}", "<\nb",
                 "[«<\nb»] «<\n» «b» «&lt;\nb»");
    assert_marks("{% for x in c %}{{ x }}.{% endfor %}{{ c * 2 }}", "ab", "«a».«b».«abab»");
    assert_marks("{% macro m(x) %}({{ x }}){% endmacro %}{% set s %}{{ m(c) }}{% endset %}{{ s }}", "a",
                 "(«a»)");
    assert_marks("{{ c | int + 1 }} {{ c | float }} {{ c | length }}", "41", "«42» «41.0» 2");
    assert_marks("{{ strftime_now('%d ' + c) }}", "%Y!", "26 «2024!»");
    assert_marks("{{ messages[0].role }}", "", "user");
    assert_marks("{% set größe_नाम = messages[0].role %}{{ größe_नाम }}", "", "user");
}

static void a_sum_that_grows_in_place_leaves_earlier_values_alone(void **state) {
    (void)state;
    assert_marks("{% set a = 'x' + 'y' %}{% set b = a + c %}{{ a + '!' }} {{ b + b }} {{ a }}", "j",
                 "xy! xy«j»xy«j» xy");
    assert_marks("{% set a = [1] + [2] %}{% set b = a + [3] %}{{ a + [4] }}{{ b + b }}{{ a }}", "",
                 "[1, 2, 4][1, 2, 3, 1, 2, 3][1, 2]");
}

static void kwargs_are_marked_with_their_keys(void **state) {
    (void)state;
    kwargs = "{\"a\": \"x\", \"b\": {\"k\": [1, 2.5, true]}}";
    assert_marks("{{ a }} {{ b | tojson }}", "", "«x» {\"«k»\": [«1», «2.5», true]}");
}

static void wrong_kwargs_fail_the_job(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"[1]", "not an object"},
        {"{'a': 1}", "give a JSON object"},
        {"{\"a\": 1, \"a\": 2}", "duplicate"},
        {"{\"messages\": []}", "\"messages\" cannot be set"},
        {"{\"eos_token\": \"\"}", "\"eos_token\" cannot be set"},
        {"{\"strftime_now\": 2025}", "not a date"},
        {"{\"strftime_now\": \"01/02/2025\"}", "not a date"},
        {"{\"strftime_now\": \"2025-02-29\"}", "not a date"},
        {"{\"strftime_now\": \"2025-02-01T10:00:00+02:00\"}", "not a date"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        kwargs = cases[i][0];
        assert_fails("", MR_BAD_JOB, cases[i][1]);
    }
    mr_buf deep = {0};
    mr_buf_add_text(&deep, "{\"a\": ");
    for (int i = 0; i < 2 * MR_MAX_TEMPLATE_DEPTH; i++)
        mr_buf_add_byte(&deep, i < MR_MAX_TEMPLATE_DEPTH ? '[' : ']');
    mr_buf_add_text(&deep, "}");
    kwargs = deep.data;
    assert_fails("", MR_JOB_TOO_LONG, "nesting");
    mr_buf_free(&deep);
}

static void the_date_is_fixed_unless_it_is_set(void **state) {
    (void)state;
    const char *source = "{{ strftime_now('%A %d %b %Y, %-m %H:%M') }}";
    assert_marks(source, "", "Friday 26 Jul 2024, 7 00:00");
    kwargs = "{\"strftime_now\": \"2025-03-01T09:30:00\"}";
    assert_marks(source, "", "Saturday 01 Mar 2025, 3 09:30");
}

static void raise_exception_fails_the_job_with_its_message(void **state) {
    (void)state;
    assert_fails("{{ raise_exception('No ' + c + ', please') }}", MR_BAD_JOB, "No text, please");
}

static void what_is_not_supported_is_named(void **state) {
    (void)state;
    assert_fails("\n\n{% include 'x' %}", MR_BAD_INPUT, "line 3 of the chat template: the tag \"include\"");
    assert_fails("{% for x in c recursive %}{% endfor %}", MR_BAD_INPUT, "recursive");
    assert_fails("{{ f(*c) }}", MR_BAD_INPUT, "unpacking");
    assert_fails("\n{{ c | wordwrap }}", MR_BAD_JOB, "line 2 of the chat template: the filter \"wordwrap\"");
    assert_fails("{{ c is lower }}", MR_BAD_JOB, "the test \"lower\"");
    assert_fails("{{ c.zfill(3) }}", MR_BAD_JOB, "\"zfill\" is not supported");
    assert_fails("{{ c | int(base=2) }}", MR_BAD_JOB, "\"base\" is not supported");
    assert_fails("{{ '%s' % c }}", MR_BAD_JOB, "formatting");
    assert_fails("{{ 2 ** 63 }}", MR_BAD_JOB, "64 bits");
    assert_fails("{{ strftime_now('%s') }}", MR_BAD_JOB, "date format");
}

static void wrong_syntax_says_where_and_what(void **state) {
    (void)state;
    assert_fails("\n{% if c %}\n\n", MR_BAD_INPUT, "line 2 of the chat template: a block is never ended");
    assert_fails("{% if c %}{% endfor %}", MR_BAD_INPUT, "expected \"endif\", but found \"endfor\"");
    assert_fails("{% endif %}", MR_BAD_INPUT, "not in a block");
    assert_fails("{% break %}", MR_BAD_INPUT, "in a loop");
    assert_fails("{{ 'a }}", MR_BAD_INPUT, "string is never closed");
    assert_fails("{{ '\\ud800' }}", MR_BAD_INPUT, "not a character");
    assert_fails("{{ c", MR_BAD_INPUT, "tag is never closed");
    assert_fails("{# c", MR_BAD_INPUT, "comment is never closed");
    assert_fails("\xFF", MR_BAD_INPUT, "UTF-8");
    assert_fails("{{ nobody.name }}", MR_BAD_JOB, "\"nobody\", which is undefined");
}

static void rendering_is_bounded(void **state) {
    (void)state;
    assert_fails("{% set s = 'x' * 1000000 %}{% for i in range(9999) %}{{ 'y' in s }}{% endfor %}",
                 MR_JOB_TOO_LONG, "steps");
    assert_fails("{{ ('x' * 1000) * 1000000000000 }}", MR_JOB_TOO_LONG, "bytes of text");
    assert_fails("{{ range(1000000000000) | length }}", MR_JOB_TOO_LONG, "bytes of memory");
    assert_fails("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", MR_JOB_TOO_LONG, "nesting");
    static const char *const uses[] = {"n.a", "n.a | tojson", "n.a == n.a", "n.a < n.a"};
    for (size_t i = 0; i < MR_COUNT(uses); i++) {
        char *source = mr_sprintf("{%% set n = namespace(a=[]) %%}{%% for i in range(9999) %%}"
                                  "{%% set n.a = [n.a] %%}{%% endfor %%}{{ %s }}",
                                  uses[i]);
        assert_fails(source, MR_JOB_TOO_LONG, "nesting");
        free(source);
    }
}

static void assert_repeating_fails(const char *start, const char *unit, const char *end, const char *cause) {
    mr_buf source = {0};
    mr_buf_add_text(&source, start);
    for (int i = 0; i < 50000; i++) mr_buf_add_text(&source, unit);
    mr_buf_add_text(&source, end);
    mr_error err;
    mr_marked prompt;
    assert_false(render(source.data, "", &prompt, &err));
    assert_contains(err.message, cause);
    mr_buf_free(&source);
}

static void deep_or_long_syntax_is_refused(void **state) {
    (void)state;
    static const char *const units[] = {"(", "[", "-", "not ", "c if c else ", "c + ", "c.", "c | "};
    for (size_t i = 0; i < MR_COUNT(units); i++) assert_repeating_fails("{{ ", units[i], "c }}", "nesting");
    assert_repeating_fails("", "{% if c %}", "", "nesting");
    assert_repeating_fails("{% set ", "(", "%}", "nesting");
    assert_repeating_fails("", "more than twenty-one bytes", "", "longer than the limit");
}

static void the_largest_job_can_be_collected_message_by_message(void **state) {
    (void)state;
    enum { SIZE = MR_MAX_JOB_BYTES / MR_MAX_MESSAGES };
    static const char content[SIZE] = "";
    static mr_message messages[MR_MAX_MESSAGES];
    for (size_t i = 0; i < MR_MAX_MESSAGES; i++) messages[i] = (mr_message){MR_STR("user"), {content, SIZE}};
    mr_str source =
        MR_STR("{% set n = namespace(list=[], text='') %}"
               "{% for m in messages %}{% set n.list = n.list + [m] %}{% endfor %}"
               "{% for m in n.list %}{% set n.text = n.text ~ m.content ~ '.' %}{% endfor %}{{ n.text }}");
    mr_error err;
    mr_marked prompt;
    assert_true(
        render_chat(source, &(mr_chat){.messages = messages, .n_messages = MR_MAX_MESSAGES}, &prompt, &err));
    assert_int_equal(prompt.size, (SIZE + 1) * MR_MAX_MESSAGES);
    mr_chat_prompt_free(&prompt);
}

static void a_damaged_template_renders_valid_text_or_fails(void **state) {
    (void)state;
    static const char whole[] =
        "{%- macro m(a, b=[1, 2.5]) -%} {{ a[1:] ~ b | tojson(indent=1) }} {%- endmacro %}{# é #}\n"
        "{% set n = namespace(k={'x': (1,)}) %}{% for i, v in n.k.items() if v %}{{ m(c) * 2 }}{% else %}"
        "{{ 7 // 2 % 3 }}{% endfor %}{% if c is not none and 'é' in c %}{{ c.split('é') | map('upper') | "
        "list }}"
        "{% elif -1 < 2 %}{{ '\\x41{}'.format(c[::-1]) }}{% endif %}";
    test_rng rng = {2};
    int rendered = 0;
    for (int round = 0; round < 20000; round++) {
        char source[sizeof whole];
        memcpy(source, whole, sizeof whole);
        size_t size = (size_t)test_int(&rng, 1, 4);
        int last = (int)(sizeof whole - 1 - size), to = test_int(&rng, 0, last);
        memcpy(source + to, whole + test_int(&rng, 0, last), size);
        if (round % 8 == 0) source[test_int(&rng, 0, last)] = '\0';
        mr_error err = {0};
        mr_marked prompt;
        bool ok = render(source, round % 2 ? "aéb" : "世界", &prompt, &err);
        assert_true(ok ? mr_utf8_is_valid(mr_marked_str(prompt)) : err.status != MR_OK);
        rendered += ok;
        mr_chat_prompt_free(&prompt);
    }
    assert_in_range(rendered, 1000, 19000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_follow_each_byte),
        cmocka_unit_test(a_sum_that_grows_in_place_leaves_earlier_values_alone),
        cmocka_unit_test(kwargs_are_marked_with_their_keys),
        cmocka_unit_test(wrong_kwargs_fail_the_job),
        cmocka_unit_test(the_date_is_fixed_unless_it_is_set),
        cmocka_unit_test(raise_exception_fails_the_job_with_its_message),
        cmocka_unit_test(what_is_not_supported_is_named),
        cmocka_unit_test(wrong_syntax_says_where_and_what),
        cmocka_unit_test(rendering_is_bounded),
        cmocka_unit_test(deep_or_long_syntax_is_refused),
        cmocka_unit_test(the_largest_job_can_be_collected_message_by_message),
        cmocka_unit_test(a_damaged_template_renders_valid_text_or_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
