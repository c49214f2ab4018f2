/* A job's JSON Schema. If it compiles, a walk through it meets no dead end, and what ends is JSON. */
#include "base/hash.h"
#include "engine/text/grammar/matcher.h"
#include "engine/text/grammar/schema.h"
#include "tests/fuzz/fuzz.h"

#define MAX_BYTES 48

void fuzz_seeds(void (*add)(mr_str input)) {
    add(MR_STR("{\"type\":\"object\",\"properties\":{\"a\":{\"type\":[\"integer\",\"null\"],\"minimum\":-5,"
               "\"exclusiveMaximum\":70},\"b\":{\"enum\":[1,12,\"x\"]}},\"required\":[\"b\",\"c\"],"
               "\"additionalProperties\":{\"type\":\"string\",\"minLength\":1,\"maxLength\":2}}"));
    add(MR_STR(
        "{\"anyOf\":[{\"items\":{\"$ref\":\"#\"},\"minItems\":1,\"maxItems\":2},{\"$ref\":\"#/$defs/d\"}],"
        "\"$defs\":{\"d\":{\"format\":\"date-time\",\"nullable\":true}}}"));
    add(MR_STR("{\"oneOf\":[{\"type\":\"object\",\"properties\":{\"k\":{\"const\":1}}},{\"type\":\"object\","
               "\"properties\":{\"k\":{\"const\":2}}}],\"discriminator\":{\"propertyName\":\"k\"}}"));
    add(MR_STR(
        "{\"prefixItems\":[{\"type\":\"number\",\"maximum\":0.3,\"minimum\":-1e-3},true],\"items\":false}"));
}

static bool add_some_byte(mr_matcher *matcher, uint64_t random, mr_buf *answer) {
    for (unsigned i = 0; i <= UINT8_MAX; i++) {
        uint8_t byte = (uint8_t)(random + i);
        mr_place next;
        if (!mr_matcher_step(matcher, matcher->here, byte, &next)) continue;
        mr_matcher_move(matcher, next);
        mr_buf_add_byte(answer, byte);
        return true;
    }
    return false;
}

static void walk(const mr_shapes *shapes, uint64_t seed) {
    mr_matcher matcher = mr_matcher_start(shapes);
    mr_buf answer = {0};
    while (answer.size < MAX_BYTES && add_some_byte(&matcher, mr_hash_mix(seed, answer.size), &answer))
        continue;
    if (answer.size < MAX_BYTES) {
        fuzz_check(mr_matcher_is_whole(&matcher));
        json_error_t problem;
        json_t *value = json_loadb(answer.data, answer.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
        fuzz_check(value || json_error_code(&problem) == json_error_null_byte_in_key);
        json_decref(value);
    }
    mr_buf_free(&answer);
    mr_matcher_free(&matcher);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mr_shapes shapes = {0};
    mr_error err;
    if (mr_schema_compile((mr_str){size ? (const char *)data : "", size}, &shapes, &err))
        walk(&shapes, mr_hash(0, data, size));
    mr_shapes_free(&shapes);
    return 0;
}
