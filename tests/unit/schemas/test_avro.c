/* Avro that is written byte by byte. A varint is zigzag: \2 is 1, \1 is -1, and \2 is also a union's
 * second branch. */
#include <math.h>

#include "tests/unit/schemas/support.h"

#define HUGE_VARINT "\376\377\377\377\377\377\377\377\377\1" /* INT64_MAX */
#define LEAST_VARINT "\377\377\377\377\377\377\377\377\377\1"

enum { N_JOB_FIELDS = 28 };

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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hostile_jobs_are_refused_and_keep_their_id),
        cmocka_unit_test(blocks_with_sizes_are_read),
        cmocka_unit_test(a_double_narrows_as_the_same_number_in_json_does),
        cmocka_unit_test(an_oversized_avro_job_keeps_its_id_and_metadata),
    };
    return cmocka_run_group_tests(tests, create_codecs, destroy_codecs);
}
