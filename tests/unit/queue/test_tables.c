#include "base/log.h"
#include "tests/unit/queue/job_files.h"
#include "worker/client/input/csv_row.h"
#include "worker/client/output/csv_cell.h"

static const mr_recipe embedding = {.input_template = "{{ the_text }}"};

static void expect(const char *content, const char *expected) {
    expect_jobs(content, &embedding, expected);
}

static void ways_of_saving_a_table_give_the_same_jobs(void **state) {
    (void)state;
    const char *const files[] = {
        "id,the_text,n\n007,`a, b\nc`,1.50\n",
        "\xEF\xBB\xBFid,the_text,n\r\n007,`a, b\r\nc`,1.50",
        "id;the_text;n\r007;`a, b\rc`;1.50\r;;\r",
        "id\tthe_text\tn\n\n \n007\t`a, b\nc`\t1.50\n",
        "id|the_text|n|\n007|`a, b\nc`|1.50|\n",
        "sep=:\nid:the_text:n\n007:`a, b\nc`:1.50\n",
        "`ID`,`The Text `,`n`\n`007`,`a, b\nc`,`1.50`\n``,``,``\n",
        "id, theText, n \n007, `a, b\nc`, 1.50 \n",
        "The text,,\n,,\nid,the_text,n\n007,`a, b\nc`,1.50\n",
        "Export of 1 May\nby:,Ann\nid,the_text,n\n007,`a, b\nc`,1.50\n\xEF\xBB\xBFid,the_text,n\n",
        "n,,\xEF\xBC\xB4he\xC2\xA0text,id\n1.50,,`a, b\nc`,007\n",
        "{`id`: `007`, `The text`: `a, b\\nc`, `n`: `1.50`}\n",
    };
    for (size_t i = 0; i < MR_COUNT(files); i++)
        expect(files[i], "*:{`metadata`:{`n`:`1.50`},`id`:`007`,`input`:`a, b\\nc`} ");
}

static void a_broken_row_costs_only_itself(void **state) {
    (void)state;
    expect("id,the_text\n1,a,b\n2,c\n",
           "2:{`id`:`1`} !the row has 3 cells, but the header has 2* 3:{`id`:`2`,`input`:`c`} ");
    expect("id,the_text\n1,`a\n2,`b`\n3,`c\n4,d", "2:{`id`:`1`} !*nothing closes* 3:{`id`:`2`,`input`:`b`} "
                                                  "4:{`id`:`3`} !*nothing closes* 5:{`id`:`4`,`input`:`d`} ");
    expect("the_text,n\n`a \\`b\\` c`,1\n", "2:{} !*backslash*");
    expect("the_text,n\n`a, `b` c`,1\n", "2:{} !text follows the quote*");
    expect("the_text\n\xC3\xA9\n\xE9\n",
           "2:{`input`:`\xC3\xA9`} 3:{} !the column `the_text` is not UTF-8, at the byte E9*");
    expect("the_text,,\na, b,\n",
           "2:{`metadata`:{`column_2`:` b`}} !the row has more cells than the 1 that*");
    expect("the_text\na, b\n", "2:{} !*--separator none ");
    expect_jobs("the_text\na, b\n",
                &(mr_recipe){.input_template = "{{the_text}}", .separator.is_certain = true},
                "2:{`input`:`a, b`} ");
}

static mr_buf logged;

static void keep_log(mr_log_level level, const char *message) {
    if (level == MR_LOG_WARNING) mr_buf_printf(&logged, "%s\n", message);
}

static void expect_warnings(const char *content, const mr_recipe *recipe, const char *expected) {
    mr_buf_free(&logged);
    expect_jobs(content, recipe, "2:*");
    if (!matches(mr_buf_str(&logged).data, expected))
        fail_msg("%s\nlogged %s", content, mr_buf_str(&logged).data);
}

static void what_may_have_been_misread_gets_a_warning(void **state) {
    (void)state;
    expect_warnings("id\tthe_text\n1\t`Best\n2\tok\n3\t15`\n", &embedding,
                    "quotes make lines 2 to 4 one row*");
    expect_warnings("id,the_text,n\n1,half\nmore,5\n", &embedding,
                    "line 2 has 2 of the header's 3 cells*quotes\n");
    expect_warnings("prompt,system,max_tokns,note\na,b,1,c\n", &(mr_recipe){0},
                    "*`system` is only data*`max_tokns`*did you mean `max_tokens`?\n");
    expect_warnings("id,the_text\n1,a\nTotal,\n", &embedding,
                    "line 3 has nothing in the template's columns*");
    expect_warnings("id,the_text,,\n1,`a\nb`\n", &embedding, "");
}

static void a_quote_that_hides_nothing_is_text(void **state) {
    (void)state;
    expect_jobs("a\n`x\n`y`\n", &(mr_recipe){.input_template = "{{a}}", .separator.quotes_are_text = true},
                "2:{`input`:`\\`x`} 3:{`input`:`\\`y\\``} ");
    expect("the_text\n5` disk\n`Good` value\n``\n \n a \n",
           "2:{`input`:`5\\` disk`} 3:{`input`:`\\`Good\\` value`} 4:{`input`:``} 6:{`input`:` a `} ");
}

static void a_short_row_runs_if_it_has_what_is_needed(void **state) {
    (void)state;
    expect("a,the_text,b\n1,x\n2\n",
           "2:{`metadata`:{`a`:`1`,`b`:``},`input`:`x`} "
           "3:{`metadata`:{`a`:`2`,`b`:``}} !the row ends after 1 of the header's 3 cells*");
}

static void nameless_and_repeated_columns_lose_nothing(void **state) {
    (void)state;
    expect(",a,a,a_3,the_text\n0,1,2,3,x\n",
           "2:{`metadata`:{`column_1`:`0`,`a`:`1`,`a_3_3`:`2`,`a_3`:`3`},`input`:`x`} ");
}

static void a_table_that_will_not_do_is_refused_before_any_job(void **state) {
    (void)state;
    expect("id;the_txet\n1;a\n", "refused: *line 1: there is no column `the_text`: did you mean `the_txet`?");
    expect("Title\nid,kind,body\n1,the_text,a\n", "refused: *line 2: there is no column `the_text`, only "
                                                  "`id`, `kind`, `body`. If line 3 is the header*");
    expect("{`the_text`: {`0`: `a`, `1`: `b`}}", "refused: * holds columns, and not rows*");
    expect("the_text,the_text\na,b\n", "refused: *two columns are named `the_text`*");
    expect("The Text,THE_TEXT\na,b\n", "refused: *could be the column `The Text` or `THE_TEXT`*");
    expect("the_text\ncaf\xE9 au lait\n", "refused: * is not UTF-8: line 2 has the byte E9, as in Latin-1*");
    expect("{`a`: 1}\n{`b`: 2}\n", "refused: *there is no column `the_text`, only `a`, `b`");
    expect_jobs("id,review\n1,a\n", &(mr_recipe){0}, "refused: *give --prompt-template*");
    expect_jobs("a\n1\n", &(mr_recipe){.input_template = "{{a}}", .id_column = "key"},
                "refused: *--id-column: there is no*");
    expect_jobs("a\n1\n", &(mr_recipe){.input_template = "{a}"},
                "refused: --input-template names no column*");
    expect_jobs("a\n1\n", &(mr_recipe){.prompt_template = "{{ a"}, "refused: line 1 of --prompt-template: *");
}

static void a_table_of_prompts_needs_no_template(void **state) {
    (void)state;
    expect_jobs(
        "Prompt,Max tokens,note\na,7,x\nb,,y\nc,`1,2`,z\n", &(mr_recipe){0},
        "2:{`metadata`:{`note`:`x`},`prompt`:`a`,`max_tokens`:7} 3:{`metadata`:{`note`:`y`},`prompt`:`b`} "
        "4:{`metadata`:{`note`:`z`},`prompt`:`c`,`max_tokens`:`1,2`} ");
}

static void cells_are_values_and_never_code(void **state) {
    (void)state;
    mr_recipe chat = {.prompt_template = "Q: {{ a }}", .system = "{{ a }}"};
    expect_jobs("a\n{{ 1 + 1 }}{% if\n", &chat,
                "2:{`messages`:[{`role`:`system`,`content`:`{{ a }}`},{`role`:`user`,`content`:`Q: {{ 1 + 1 "
                "}}{% if`}]} ");
    expect("{`the_text`: 12345678901234567890123.50, `id`: 7, `n`: 1e2}\n{`the_text`: null}\n{`id`: 9}",
           "1:{`metadata`:{`n`:1e2},`id`:`7`,`input`:`12345678901234567890123.50`} 2:{`input`:``} "
           "3:{`id`:`9`} !there is no column `the_text`*");
}

static void a_template_uses_only_the_columns_that_it_reads(void **state) {
    (void)state;
    mr_recipe recipe = {.input_template =
                            "{% set a = a | trim %}{% for x in tags %}{{ loop.index }}{{ x.k }}{% endfor %}"
                            "{{ a }}{{ row['b (c)'] }}{{ d | default('-') }}{{ range(1) | length }}"};
    expect_jobs("{`a`: ` A `, `tags`: [{`k`: 5}], `b (c)`: `B`, `d`: null, `e`: 1}", &recipe,
                "1:{`metadata`:{`e`:1},`input`:`15AB-1`} ");
    expect_jobs("ОТЗЫВ;评论\na;b\n", &(mr_recipe){.input_template = "{{ отзыв }}{{ 评论 }}"},
                "2:{`input`:`ab`} ");
    recipe = (mr_recipe){.input_template = "{{ a }}", .kept_columns = json_pack("[s]", "A")};
    expect_jobs("a,b\n1,2\n", &recipe, "2:{`metadata`:{`a`:`1`},`input`:`1`} ");
    json_decref(recipe.kept_columns);
}

static void no_cell_is_written_as_a_formula(void **state) {
    (void)state;
    const char *const pairs[][2] = {
        {"=1+1", "'=1+1"},
        {"@SUM(1)", "'@SUM(1)"},
        {"-2+3", "'-2+3"},
        {"+", "'+"},
        {"\t=1", "\"'\t=1\""},
        {" \n-x", "\"' \n-x\""},
        {"-1e", "'-1e"},
        {"\xEF\xBC\x9D"
         "1",
         "'\xEF\xBC\x9D"
         "1"},
        {"-1.5e-7", "-1.5e-7"},
        {"a=\"b\"", "\"a=\"\"b\"\"\""},
        {"007", "007"},
        {"", ""},
    };
    for (size_t i = 0; i < MR_COUNT(pairs); i++) {
        mr_buf out = {0};
        mr_csv_add_cell(&out, mr_str_of(pairs[i][0]));
        assert_string_equal(mr_buf_str(&out).data, pairs[i][1]);
        mr_buf_free(&out);
    }
}

static void any_cells_that_are_written_are_read_back(void **state) {
    (void)state;
    static mr_csv_row row;
    test_rng rng = {1};
    for (int trial = 0; trial < 3000; trial++) {
        char cells[4][8] = {0}, separator = ",;\t"[trial % 3];
        size_t count = (size_t)test_int(&rng, 1, 4);
        mr_buf line = {0};
        for (size_t i = 0; i < count; i++) {
            for (int j = test_int(&rng, 0, 7) - 1; j >= 0; j--)
                cells[i][j] = "a\"\\,;\t\n "[test_int(&rng, 0, 7)];
            mr_csv_add_cell(&line, mr_str_of(cells[i]));
            mr_buf_add_byte(&line, i + 1 < count ? separator : '\n');
        }
        mr_cursor at = {.rest = mr_buf_str(&line)};
        assert_true(mr_csv_row_split(&row, (mr_csv_dialect){separator, .trims = trial % 2}, &at));
        assert_int_equal(row.count, count);
        for (size_t i = 0; i < count; i++) assert_true(mr_str_is(mr_csv_cell(&row, i), cells[i]));
        at.rest.size = (size_t)test_int(&rng, 0, (int)line.size - 1);
        assert_false(mr_csv_row_split(&row, (mr_csv_dialect){.separator = separator}, &at));
        mr_buf_free(&line);
    }
    mr_csv_row_free(&row);
}

int main(void) {
    mr_log_redirect(keep_log);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ways_of_saving_a_table_give_the_same_jobs),
        cmocka_unit_test(a_broken_row_costs_only_itself),
        cmocka_unit_test(what_may_have_been_misread_gets_a_warning),
        cmocka_unit_test(a_quote_that_hides_nothing_is_text),
        cmocka_unit_test(a_short_row_runs_if_it_has_what_is_needed),
        cmocka_unit_test(nameless_and_repeated_columns_lose_nothing),
        cmocka_unit_test(a_table_that_will_not_do_is_refused_before_any_job),
        cmocka_unit_test(a_table_of_prompts_needs_no_template),
        cmocka_unit_test(cells_are_values_and_never_code),
        cmocka_unit_test(a_template_uses_only_the_columns_that_it_reads),
        cmocka_unit_test(no_cell_is_written_as_a_formula),
        cmocka_unit_test(any_cells_that_are_written_are_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
