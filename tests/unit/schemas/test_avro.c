/* Avro that is written byte by byte. A varint is zigzag: \2 is 1, \1 is -1, and \2 is also a union's
 * second branch. */
#include <math.h>

#include "schemas/avro_format.h"
#include "schemas/avro_guard.h"
#include "tests/unit/schemas/support.h"

#define HUGE_VARINT "\376\377\377\377\377\377\377\377\377\1" /* INT64_MAX */
#define LEAST_VARINT "\377\377\377\377\377\377\377\377\377\1"

enum { N_JOB_FIELDS = 17 };

/* A job whose first `n_fields` are these bytes, and whose others are null. */
static mr_buf avro_job(mr_str start, int n_fields) {
    mr_job any = decode(MR_STR("{\"prompt\":\"\"}"));
    mr_buf bytes = encode(AVRO, &any);
    mr_job_free(&any);
    mr_buf_truncate(&bytes, AVRO_HEADER_BYTES);
    mr_buf_add_str(&bytes, start);
    for (int i = n_fields; i < N_JOB_FIELDS; i++) mr_buf_add_byte(&bytes, 0);
    return bytes;
}

static void hostile_jobs_are_refused_and_keep_their_id(void **state) {
    (void)state;
    /* After the id come metadata_json_keys, metadata, prompt, messages, max_tokens and temperature. */
    const struct {
        mr_str after_id;
        int n_fields;
        const char *message;
    } cases[] = {
        {MR_STR("\0\0\2\1"), 4, "prompt: corrupt Avro: a length is -1"},
        {MR_STR("\0\0\2" LEAST_VARINT), 4, "a length is -9223372036854775808"},
        {MR_STR("\0\0\2" HUGE_VARINT), 4, "it needs 9223372036854775807 bytes"},
        {MR_STR("\0\0\2\376\377\377\377\17"), 4, "it needs 2147483647 bytes"},
        {MR_STR("\0\0\2\200\200\200\200\200\200\200\200\200\2"), 4, "does not fit 64 bits"},
        {MR_STR("\0\0\2\200\200\200\200\200\200\200\200\200\200\0"), 4, "does not fit 64 bits"},
        {MR_STR("\0\0\4"), 4, "a union's index is 2"},
        {MR_STR("\0\0\1"), 4, "a union's index is -1"},
        {MR_STR("\0\0\2\4a\377"), 4, "prompt: it is not UTF-8 at byte 1"},
        {MR_STR("\0\0\2\0"), 3, "1 bytes follow the record"},
        {MR_STR("\0\0\0\2" HUGE_VARINT), 5, "messages: corrupt Avro: a count is 9223372036854775807"},
        {MR_STR("\0\0\0\2" LEAST_VARINT), 5, "a count is -9223372036854775808"},
        {MR_STR("\0\0\0\2\1\10\2u\0\0"), 5, "a block's size is 4"},
        {MR_STR("\0\0\2\0\0\2\200\200\200\200\20"), 6,
         "max_tokens: corrupt Avro: a 32-bit int is 2147483648"},
        {MR_STR("\0\0\2\0\0\0\2\0\0\0\0\0\0\370\177"), 7, "temperature: nan is not a finite number"},
        {MR_STR("\0\2\4\2k\0\2k\0\0"), 3, "metadata: duplicate key \"k\""},
        {MR_STR("\0\2\2\4k\0\0\0"), 3, "metadata: a key is not UTF-8, or has a NUL"},
        {MR_STR("\0\2\2\2\377\0\0"), 3, "metadata: a key is not UTF-8"},
        {MR_STR("\2\2\2k\0\0"), 3, "lists \"k\", which holds no JSON value"},
        {MR_STR("\2\2\2k\0\2\2\2k\2\0\0"), 3, "lists \"k\", which holds no JSON value"},
        {MR_STR("\2\2\2k\0\2\2\2k\2\0161,\"x\":2\0"), 3, "lists \"k\", which holds no JSON value"},
        {MR_STR("\2\2\2k\0\2\2\2k\2\6abc\0"), 3, "metadata: invalid JSON"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_buf start = {0};
        mr_buf_add_str(&start, MR_STR("\2\2a"));
        mr_buf_add_str(&start, cases[i].after_id);
        mr_buf bytes = avro_job(mr_buf_str(&start), cases[i].n_fields);
        mr_job job = refuse(mr_buf_str(&bytes), MR_BAD_JOB, cases[i].message);
        assert_same_text(job.id, MR_STR("a"));
        assert_null(job.metadata.data);
        mr_job_free(&job);
        mr_buf_free(&bytes);
        mr_buf_free(&start);
    }
}

static void blocks_with_sizes_are_read(void **state) {
    (void)state;
    mr_buf bytes = avro_job(MR_STR("\0\0\0\0\2\1\6\2u\0\2\2v\2w\0"), 5);
    mr_job job = decode(mr_buf_str(&bytes));
    mr_job expected = decode(
        MR_STR("{\"messages\":[{\"role\":\"u\",\"content\":\"\"},{\"role\":\"v\",\"content\":\"w\"}]}"));
    assert_same_job(&job, &expected);
    mr_job_free(&job);
    mr_job_free(&expected);
    mr_buf_free(&bytes);
}

static void a_double_narrows_as_the_same_number_in_json_does(void **state) {
    (void)state;
    test_rng rng = {3};
    for (int i = 0; i < 300; i++) {
        /* Halfway between two floats, or one double to either side. */
        float low = test_float(&rng) + 1;
        double half = ((double)low + nextafterf(low, 3)) / 2;
        double value = nextafter(half, half + test_int(&rng, -1, 1));
        char start[16] = "\0\0\0\2\0\0\0\2";
        memcpy(start + 8, &value, sizeof value);
        mr_buf bytes = avro_job((mr_str){start, sizeof start}, 7);
        char *text = mr_sprintf("{\"prompt\":\"\",\"temperature\":%.17g}", value);
        mr_job from_avro = decode(mr_buf_str(&bytes));
        mr_job from_json = decode(mr_str_of(text));
        assert_same_job(&from_avro, &from_json);
        assert_true(from_avro.request.sampling.temperature == (float)value);
        mr_job_free(&from_avro);
        mr_job_free(&from_json);
        mr_buf_free(&bytes);
        free(text);
    }
}

static void an_oversized_avro_job_keeps_its_id_and_metadata(void **state) {
    (void)state;
    mr_buf start = {0};
    mr_buf_add_str(&start, MR_STR("\2\2a\0\2\0\2\200\200\200\1"));
    add_repeated(&start, "x", 1 << 20);
    mr_buf bytes = avro_job(mr_buf_str(&start), 4);
    mr_job job = refuse(mr_buf_str(&bytes), MR_JOB_TOO_LONG, "the limit is 900000");
    assert_same_text(job.id, MR_STR("a"));
    assert_same_text(job.metadata, MR_STR("{}"));
    mr_job_free(&job);
    mr_buf_free(&bytes);
    mr_buf_free(&start);
}

/* A writer's schema with the types that ours lack, and a record that holds itself. */
static const char other_schema[] =
    "{\"type\":\"record\",\"name\":\"Row\",\"namespace\":\"a.b\",\"doc\":\"\",\"fields\":["
    "{\"name\":\"e\",\"type\":{\"type\":\"enum\",\"name\":\"c.E\",\"symbols\":[\"X\",\"Y\"]}},"
    "{\"name\":\"f\",\"type\":{\"type\":\"fixed\",\"name\":\"F\",\"size\":2}},"
    "{\"name\":\"g\",\"type\":[\"float\",\"bytes\",\"F\",\"boolean\"]},"
    "{\"name\":\"nulls\",\"type\":{\"type\":\"array\",\"items\":{\"type\":\"null\"}}}]}";
static const char list_schema[] =
    "{\"type\":\"record\",\"name\":\"L\",\"fields\":[{\"name\":\"next\",\"type\":[\"null\",\"L\"]}]}";

static mr_avro_schema parse_schema(const char *text) {
    mr_avro_schema schema = {0};
    mr_error err;
    if (!mr_avro_schema_parse(mr_str_of(text), &schema, &err)) fail_msg("%s", err.message);
    return schema;
}

static void assert_guard_refuses(avro_schema_t schema, mr_str bytes, size_t max_items, const char *message) {
    size_t size = 0;
    mr_error err;
    assert_false(mr_avro_guard(schema, bytes, max_items, &size, &err));
    assert_contains(err.message, message);
}

static void another_writers_schema_is_read_by_name(void **state) {
    (void)state;
    mr_avro_schema schema = parse_schema(other_schema);
    assert_int_equal(schema.fingerprint, 0x11F291A7C68478DF); /* from fastavro */
    mr_error err;
    mr_reading reading = {.fields = json_object(), .max_values = 10, .err = &err};
    mr_avro_read_record(&reading, &schema, MR_STR("\2hi\0\0\0\300\77\4\0"));
    assert_false(reading.failed);
    mr_buf text = {0};
    mr_json_print(&text, reading.fields);
    assert_string_equal(text.data,
                        "{\"e\":\"Y\",\"f\":\"hi\",\"g\":1.5,\"nulls\":[null,null],\"metadata\":null}");
    mr_buf_free(&text);
    json_decref(reading.fields);
    mr_avro_schema_free(&schema);
}

static void the_guard_bounds_enums_booleans_and_items_of_no_size(void **state) {
    (void)state;
    mr_avro_schema row = parse_schema(other_schema);
    assert_guard_refuses(row.schema, MR_STR("\4hi\6\1\0"), SIZE_MAX, "an enum's index is 2");
    assert_guard_refuses(row.schema, MR_STR("\1hi\6\1\0"), SIZE_MAX, "an enum's index is -1");
    assert_guard_refuses(row.schema, MR_STR("\0hi\6\2\0"), SIZE_MAX, "a boolean is 2");
    assert_guard_refuses(row.schema, MR_STR("\0hi\6\1" HUGE_VARINT "\0"), SIZE_MAX, "a count is");
    assert_guard_refuses(row.schema, MR_STR("\0hi\6\1\10\10\10\10\0"), SIZE_MAX, "a count is 4");
    assert_guard_refuses(row.schema, MR_STR("\0hi\6\1\4\4\0"), 3, "the limit of 3 values");
    mr_avro_schema_free(&row);
}

static void the_guard_bounds_depth(void **state) {
    (void)state;
    avro_schema_t list = NULL;
    assert_int_equal(avro_schema_from_json_literal(list_schema, &list), 0);
    mr_buf bytes = {0};
    add_repeated(&bytes, "\2", 500000);
    assert_guard_refuses(list, mr_buf_str(&bytes), SIZE_MAX, "nests deeper than the limit");
    mr_buf_free(&bytes);
    /* Avro C never frees a schema that refers to itself. */
    static avro_schema_t volatile kept;
    kept = list;
    assert_non_null(kept);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hostile_jobs_are_refused_and_keep_their_id),
        cmocka_unit_test(blocks_with_sizes_are_read),
        cmocka_unit_test(a_double_narrows_as_the_same_number_in_json_does),
        cmocka_unit_test(an_oversized_avro_job_keeps_its_id_and_metadata),
        cmocka_unit_test(another_writers_schema_is_read_by_name),
        cmocka_unit_test(the_guard_bounds_enums_booleans_and_items_of_no_size),
        cmocka_unit_test(the_guard_bounds_depth),
    };
    return cmocka_run_group_tests(tests, create_codecs, destroy_codecs);
}
