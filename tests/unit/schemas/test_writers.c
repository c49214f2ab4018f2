/* Avro that was written with other people's schemas, byte by byte. A varint is zigzag: \2 is 1, and \1 is -1.
 */
#include "base/limits.h"
#include "base/log.h"
#include "schemas/avro_schema.h"
#include "tests/unit/schemas/support.h"

#define HUGE_VARINT "\376\377\377\377\377\377\377\377\377\1"
#define ROW(fields) "{'type':'record','name':'Row','fields':[" fields "]}"
#define PROMPT "{'name':'prompt','type':'string'}"

/* Here, single quotes stand for double ones. */
static mr_buf requoted(const char *text) {
    mr_buf out = {0};
    for (; *text; text++) mr_buf_add_byte(&out, *text == '\'' ? '"' : *text);
    return out;
}

static mr_codec *try_codec(const char *schema, mr_error *err) {
    mr_buf text = requoted(schema);
    mr_codec *codec = mr_codec_create_with(&(mr_codec_options){.job_schema = mr_buf_str(&text)}, err);
    mr_buf_free(&text);
    return codec;
}

static bool try_bare(const char *schema, mr_str bytes, mr_job *job, mr_error *err) {
    mr_codec *codec = try_codec(schema, err);
    if (!codec) fail_msg("%s", err->message);
    bool ok = mr_job_decode_record(codec, bytes, (mr_str){0}, job, err);
    mr_codec_destroy(codec);
    return ok;
}

static void assert_means(const char *schema, mr_str bytes, const char *json) {
    mr_job job;
    mr_error err;
    if (!try_bare(schema, bytes, &job, &err)) fail_msg("%s", err.message);
    mr_buf text = requoted(json);
    mr_job expected = decode(mr_buf_str(&text));
    assert_same_job(&job, &expected);
    mr_job_free(&job);
    mr_job_free(&expected);
    mr_buf_free(&text);
}

static void assert_bad(const char *schema, mr_str bytes, const char *message) {
    mr_job job;
    mr_error err;
    assert_false(try_bare(schema, bytes, &job, &err));
    assert_contains(err.message, message);
    mr_job_free(&job);
}

static void fields_are_found_by_name_and_the_rest_get_their_defaults(void **state) {
    (void)state;
    assert_means(ROW(PROMPT ",{'name':'id','type':'long'}"), MR_STR("\2p\42"), "{'id':17,'prompt':'p'}");
    assert_means(ROW("{'name':'prompt','type':'bytes'},{'name':'max_tokens','type':'long'},"
                     "{'name':'temperature','type':'float'},{'name':'top_p','type':'int'},"
                     "{'name':'model','type':{'type':'enum','name':'M','symbols':['a','b']}}"),
                 MR_STR("\2p\20\63\63\63\77\2\2"),
                 "{'prompt':'p','max_tokens':8,'temperature':0.7,'top_p':1,'model':'b'}");
}

static void sparks_records_are_not_taken_for_a_registrys(void **state) {
    (void)state;
    static const char schema[] = "[" ROW("{'name':'id','type':['string','null']},"
                                         "{'name':'prompt','type':['string','null']}") ",'null']";
    assert_means(schema, MR_STR("\0\0\0\0\2p"), "{'id':'','prompt':'p'}");
    assert_means(schema, MR_STR("\0\2\0\2p"), "{'prompt':'p'}");
    assert_bad(schema, MR_STR("\2"), "the record is null");
    assert_bad(schema, MR_STR("{\"prompt\":\"p\"}"), "corrupt Avro");
}

static void a_deadline_is_read_in_its_own_unit(void **state) {
    (void)state;
    assert_means(ROW(PROMPT ",{'name':'deadline','type':{'type':'long','logicalType':'timestamp-micros'}}"),
                 MR_STR("\0\200\200\200\200\200\200\200\4"), "{'prompt':'','deadline':1125899906842}");
}

static void metadata_and_template_variables_may_be_any_record_map_or_json_text(void **state) {
    (void)state;
    assert_means(ROW(PROMPT ",{'name':'metadata','type':{'type':'record','name':'M','fields':["
                            "{'name':'row','type':'long'},{'name':'sum','type':'double'}]}}"),
                 MR_STR("\0\42\64\63\63\63\63\63\323\77"),
                 "{'prompt':'','metadata':{'row':17,'sum':0.30000000000000004}}");
    assert_means(ROW(PROMPT ",{'name':'metadata','type':'string'}"), MR_STR("\0\20{\"a\": 1}"),
                 "{'prompt':'','metadata':{'a':1}}");
    assert_means(
        ROW("{'name':'messages','type':{'type':'array','items':{'type':'record','name':'M','fields':["
            "{'name':'role','type':'string'},{'name':'content','type':'string'},"
            "{'name':'name','type':['null','string']}]}}},"
            "{'name':'chat_template_kwargs','type':{'type':'map','values':'boolean'}}"),
        MR_STR("\2\2u\0\0\0\2\2k\1\0"),
        "{'messages':[{'role':'u','content':''}],'chat_template_kwargs':{'k':true}}");
    assert_bad(ROW(PROMPT ",{'name':'metadata','type':'int'}"), MR_STR("\0\2"), "metadata: it must be a map");
    assert_bad(ROW(PROMPT ",{'name':'metadata','type':{'type':'map','values':'bytes'}}"),
               MR_STR("\0\2\2k\2\377\0"), "metadata: it is not UTF-8");
    assert_bad(ROW(PROMPT ",{'name':'metadata_json_keys','type':{'type':'array','items':'int'}}"),
               MR_STR("\0\2\2\0"), "must be a list of strings");
}

static void a_column_of_the_writers_own_is_passed_over_whatever_it_holds(void **state) {
    (void)state;
    assert_means(ROW("{'name':'rating','type':'float'},{'name':'photo','type':'bytes'},"
                     "{'name':'parent','type':['null','Row']}," PROMPT),
                 MR_STR("\0\0\300\177\2\377\2\0\0\0\0\0\0\2q\2p"), "{'prompt':'p'}");
}

static void a_column_named_version_is_not_the_version_of_the_record(void **state) {
    (void)state;
    assert_means(ROW(PROMPT ",{'name':'version','type':'int'}"), MR_STR("\2p\6"), "{'prompt':'p'}");
}

static void common_columns_are_not_taken_for_misspelt_fields(void **state) {
    (void)state;
    assert_means(ROW(PROMPT ",{'name':'response','type':'string'},{'name':'truncated','type':'boolean'}"),
                 MR_STR("\2p\2r\1"), "{'prompt':'p'}");
}

static void a_field_that_could_change_the_answer_is_passed_over_only_if_null(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {ROW(PROMPT ",{'name':'max_token','type':['null','int']}"), "did you mean \"max_tokens\"?"},
        {ROW(PROMPT ",{'name':'best_of','type':['null','int']}"), "does not support the field \"best_of\""},
        {ROW(PROMPT ",{'name':'novelty','type':['null','int'],'must_understand':true}"), "\"novelty\""},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        assert_means(cases[i][0], MR_STR("\2p\0"), "{'prompt':'p'}");
        assert_bad(cases[i][0], MR_STR("\2p\2\4"), cases[i][1]);
    }
    assert_bad(ROW(PROMPT ",{'name':'id','type':{'type':'bytes','logicalType':'decimal','precision':4}}"),
               MR_STR("\0\2A"), "id: a decimal in bytes is not read");
}

static void enums_booleans_depth_and_values_of_no_size_are_bounded(void **state) {
    (void)state;
    static const char row[] = ROW("{'name':'e','type':{'type':'enum','name':'E','symbols':['X','Y']}},"
                                  "{'name':'b','type':'boolean'},"
                                  "{'name':'stop','type':{'type':'array','items':'null'}}," PROMPT);
    assert_bad(row, MR_STR("\4\1\0\0"), "an enum's index is 2");
    assert_bad(row, MR_STR("\1\1\0\0"), "an enum's index is -1");
    assert_bad(row, MR_STR("\0\2\0\0"), "a boolean is 2");
    assert_bad(row, MR_STR("\0\1" HUGE_VARINT "\0\0"), "a count is");
    assert_bad(row, MR_STR("\0\1\200\200\4\200\200\4\200\200\4\0\0"), "a count is");
    assert_bad(row, MR_STR("\0\1\200\200\10\0\0"), "the limit of 65536 values");
    assert_bad(ROW("{'name':'again','type':'Row'}," PROMPT), MR_STR(""), "nests deeper than the limit");

    /* Each record holds the one before it twice, so the last has 2^50 values in no bytes. */
    mr_buf doubling = {0};
    mr_buf_add_text(&doubling, "{'type':'record','name':'Row','fields':[" PROMPT
                               ",{'name':'f0','type':{'type':'record','name':'R0','fields':[]}}");
    for (int i = 1; i < 50; i++) {
        mr_buf_printf(&doubling,
                      ",{'name':'f%d','type':{'type':'record','name':'R%d','fields':["
                      "{'name':'a','type':'R%d'},{'name':'b','type':'R%d'}]}}",
                      i, i, i - 1, i - 1);
    }
    mr_buf_add_text(&doubling, "]}");
    assert_bad(doubling.data, MR_STR("\0"), "far more values than bytes");
    mr_buf_free(&doubling);
}

static void assert_unusable(const char *schema, const char *message) {
    mr_error err;
    assert_null(try_codec(schema, &err));
    assert_contains(err.message, message);
    assert_int_equal(err.status, MR_BAD_INPUT);
}

static void a_schema_that_cannot_be_used_is_explained(void **state) {
    (void)state;
    assert_unusable("", "is not JSON");
    assert_unusable("'string'", "is not a record");
    assert_unusable("{'type':'struct','fields':[]}", "the type \"struct\" is not defined");
    assert_unusable("{'type':'record','fields':[]}", "has no name");
    assert_unusable(ROW("{'name':'text','type':'string'}"), "no field named prompt, messages or input");
    assert_unusable(ROW(PROMPT "," PROMPT), "two fields named prompt");
    assert_unusable(ROW("{'name':'a'}"), "a: a type is missing");
    assert_unusable(ROW("{'name':'a','type':[['null']]}"), "a union holds another");
    assert_unusable(ROW("{'name':'a','type':{'type':'fixed','name':'F','size':-1}}"), "F has no size");
    assert_unusable(ROW("{'name':'a','type':{'type':'enum','name':'Row','symbols':[]}}"), "defined twice");
    mr_buf text = {0};
    add_repeated(&text, "{'type':'array','items':", 1000);
    mr_buf_add_text(&text, "'int'");
    add_repeated(&text, "}", 1000);
    assert_unusable(text.data, "nest deeper than the limit");
    add_repeated(&text, " ", MR_MAX_SCHEMA_BYTES);
    assert_unusable(text.data, "past the limit");
    mr_buf_free(&text);
}

static void a_fingerprint_is_that_of_the_canonical_form(void **state) {
    (void)state;
    mr_buf text = requoted("{'type':'record','name':'Row','namespace':'a.b','doc':'','fields':["
                           "{'name':'e','type':{'type':'enum','name':'c.E','symbols':['X','Y']}},"
                           "{'name':'f','type':{'type':'fixed','name':'F','size':2}},"
                           "{'name':'g','type':['float','bytes','F','boolean']},"
                           "{'name':'nulls','type':{'type':'array','items':{'type':'null'}}}]}");
    mr_avro_schema schema = {0};
    mr_error err;
    assert_true(mr_avro_schema_parse(&schema, mr_buf_str(&text), &err));
    assert_int_equal(schema.fingerprint, 0x11F291A7C68478DF); /* from fastavro */
    mr_avro_schema_free(&schema);
    mr_buf_free(&text);
}

int main(void) {
    mr_log_set_level(MR_LOG_ERROR);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_are_found_by_name_and_the_rest_get_their_defaults),
        cmocka_unit_test(sparks_records_are_not_taken_for_a_registrys),
        cmocka_unit_test(a_deadline_is_read_in_its_own_unit),
        cmocka_unit_test(metadata_and_template_variables_may_be_any_record_map_or_json_text),
        cmocka_unit_test(a_column_of_the_writers_own_is_passed_over_whatever_it_holds),
        cmocka_unit_test(a_column_named_version_is_not_the_version_of_the_record),
        cmocka_unit_test(common_columns_are_not_taken_for_misspelt_fields),
        cmocka_unit_test(a_field_that_could_change_the_answer_is_passed_over_only_if_null),
        cmocka_unit_test(enums_booleans_depth_and_values_of_no_size_are_bounded),
        cmocka_unit_test(a_schema_that_cannot_be_used_is_explained),
        cmocka_unit_test(a_fingerprint_is_that_of_the_canonical_form),
    };
    return cmocka_run_group_tests(tests, create_codecs, destroy_codecs);
}
