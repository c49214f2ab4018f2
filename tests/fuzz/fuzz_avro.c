/* Someone's Avro schema, a NUL, and a job that was written with it. */
#include <string.h>

#include "schemas/avro_schema.h"
#include "schemas/avsc.h"
#include "schemas/codec.h"
#include "tests/fuzz/records.h"

enum { SINGLE_OBJECT_BYTES = 10 };

/* Making a codec costs far more than this does. */
static bool parses(mr_str text) {
    mr_avro_schema schema = {0};
    mr_error err;
    bool ok = mr_avro_schema_parse(&schema, text, &err);
    mr_avro_schema_free(&schema);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static mr_str last_schema;
    static mr_codec *codec;
    const char *text = (const char *)data, *end = size ? memchr(text, '\0', size) : NULL;
    if (!end) return 0;
    mr_str schema = {text, (size_t)(end - text)};
    (void)codec_of(MR_FORMAT_AVRO);
    if (!codec || !mr_str_equal(schema, last_schema)) {
        if (!parses(schema)) return 0;
        mr_error err;
        mr_codec_destroy(codec);
        codec = mr_codec_create_with(&(mr_codec_options){.job_schema = schema}, &err);
        mr_str_free(&last_schema);
        last_schema = mr_str_copy(schema);
    }
    if (codec) check_job(codec, (mr_str){end + 1, size - schema.size - 1}, (mr_str){0});
    return 0;
}

#define FIELD(name, type) "{\"name\":\"" name "\",\"type\":" type "}"
#define RECORD(name, fields) "{\"type\":\"record\",\"name\":\"" name "\",\"fields\":[" fields "]}"
#define PROMPT FIELD("prompt", "[\"string\",\"bytes\"]") ","
#define ANY                                                                                                  \
    "[\"null\",\"boolean\",\"int\",\"long\",\"float\",\"double\",\"string\",\"bytes\",\"R\","                \
    "{\"type\":\"enum\",\"name\":\"E\",\"symbols\":[\"a\"]},{\"type\":\"fixed\",\"name\":\"F\",\"size\":2}," \
    "{\"type\":\"array\",\"items\":[\"R\",\"string\"]},{\"type\":\"map\",\"values\":[\"R\",\"double\"]}]"
#define SEED(name, body) MR_STR(RECORD("R", PROMPT FIELD(name, ANY)) "\0\0\2p" body)

void fuzz_seeds(void (*add)(mr_str input)) {
    add(SEED("metadata", "\30\2\2k\0\0\0\22\0\0"));
    add(SEED("chat_template_kwargs", "\14\4{}"));
    add(SEED("metadata_json_keys", "\26\2\2\2k\0"));
    add(SEED("messages", "\26\2\0\0\0\0\0"));
    add(SEED("deadline", "\6\200\200\200\200\200\100"));
    add(SEED("id", "\24ab"));
    add(SEED("other", "\20\0\0\10\0\0\0\0"));
    for (const char *const *json = seed_jobs; *json; json++) {
        mr_buf avro = seed_as_avro(*json), input = {0};
        mr_buf_add(&input, mr_avsc_texts[0], strlen(mr_avsc_texts[0]) + 1);
        mr_buf_add(&input, avro.data + SINGLE_OBJECT_BYTES, avro.size - SINGLE_OBJECT_BYTES);
        add(mr_buf_str(&input));
        mr_buf_free(&avro);
        mr_buf_free(&input);
    }
}
