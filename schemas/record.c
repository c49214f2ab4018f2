#include "schemas/record.h"

#include "schemas/fields.h"

json_t *mr_record_error(const mr_error *error) {
    return mr_json_made(json_pack("{s:s, s:o}", "code", mr_status_code(error->status), "message",
                                  mr_json_utf8(mr_str_of(error->message))));
}

json_t *mr_record_source(mr_source source) {
    return mr_json_made(json_pack("{s:o, s:i, s:I}", "topic", mr_json_utf8(mr_str_of(source.topic)),
                                  "partition", source.partition, "offset", (json_int_t)source.offset));
}

void mr_record_set_outcome(json_t *fields, const mr_completion *completion) {
    mr_json_set(fields, "finish_reason", json_string(mr_finish_name(completion->finish)));
    mr_json_set(fields, "prompt_tokens", json_integer(completion->prompt_tokens));
    mr_json_set(fields, "cached_tokens", json_integer(completion->cached_tokens));
    mr_json_set(fields, "completion_tokens", json_integer(completion->completion_tokens));
}

json_t *mr_record_read_output(mr_codec *codec, mr_record_kind kind, mr_str bytes, mr_error *err) {
    mr_reading reading = {.fields = mr_json_made(json_object()),
                          .max_values = SIZE_MAX,
                          .keeps_nulls = kind != MR_RECORD_METRIC,
                          .takes_any_bytes = kind == MR_RECORD_DEAD_LETTER,
                          .err = err};
    if (mr_record_read(codec, kind, &(mr_encoded){.value = bytes, .is_from_kafka = true}, &reading) &&
        mr_fields_check_version(reading.fields, err)) {
        return reading.fields;
    }
    json_decref(reading.fields);
    return NULL;
}

bool mr_record_fail_output(const char *what, mr_error *err) {
    if (err->status != MR_UNAVAILABLE) err->status = MR_BAD_INPUT;
    return mr_fail_in(err, "cannot read a %s", what);
}
