#include "schemas/record.h"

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
