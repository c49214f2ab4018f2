/* What the fuzz targets of jobs and of Avro share. */
#pragma once

#include "base/log.h"
#include "schemas/job.h"
#include "schemas/result.h"
#include "tests/fuzz/fuzz.h"

static inline mr_codec *codec_of(mr_format format) {
    static mr_codec *codecs[2];
    mr_error err;
    mr_log_set_level(MR_LOG_ERROR);
    if (!codecs[format]) codecs[format] = mr_codec_create(format, &err);
    return codecs[format];
}

static inline void check_answerable(const mr_job *job, const mr_error *error, mr_format format) {
    fuzz_check(error->status == MR_BAD_JOB || error->status == MR_JOB_TOO_LONG);
    mr_completion completion = {.error = *error, .finish = MR_FINISH_ERROR};
    mr_buf record = {0}, line = {0};
    mr_result_encode(codec_of(format), &(mr_result){job->id, job->metadata, "", &completion}, &record);
    mr_result_summary summary;
    mr_error err;
    fuzz_check(mr_result_to_json(codec_of(format), mr_buf_str(&record), &line, &summary, &err));
    mr_buf_free(&record);
    mr_buf_free(&line);
}

static inline void check_stable(const mr_job *job, mr_format format) {
    mr_buf first = {0}, second = {0};
    mr_error err;
    if (mr_job_encode(codec_of(format), job, &first, &err)) {
        mr_job again;
        fuzz_check(mr_job_decode(codec_of(format), mr_buf_str(&first), &again, &err));
        fuzz_check(mr_job_encode(codec_of(format), &again, &second, &err));
        fuzz_check(mr_str_equal(mr_buf_str(&first), mr_buf_str(&second)));
        mr_job_free(&again);
    } else {
        fuzz_check(err.status == MR_JOB_TOO_LONG);
    }
    mr_buf_free(&first);
    mr_buf_free(&second);
}

/* A job that is refused can be answered, and one that is read survives a trip through either format. */
static inline void check_job(mr_codec *codec, mr_str value, mr_str schema_id) {
    mr_job job;
    mr_error err;
    bool is_good = mr_job_decode_record(codec, value, schema_id, &job, &err);
    for (mr_format format = MR_FORMAT_AVRO; format <= MR_FORMAT_JSON; format++) {
        if (is_good) check_stable(&job, format);
        if (!is_good) check_answerable(&job, &err, format);
    }
    mr_job_free(&job);
}

static const char *const seed_jobs[] = {
    "{\"id\":17,\"prompt\":\"a\\u0000\xC3\xA9\",\"max_tokens\":8,\"temperature\":0.7,\"top_k\":4,\"top_p\":0."
    "9,"
    "\"seed\":-1,\"stop\":[\"x\"],\"logprobs\":true,\"deadline\":\"2030-01-31T18:00:00.25+01:00\"}",
    "{\"messages\":[{\"role\":\"user\",\"content\":[{\"type\":\"text\",\"text\":\"hi\"}]}],\"model\":\"m\","
    "\"chat_template_kwargs\":{\"a\":[1.10]},\"metadata\":{\"t\":\"r\",\"n\":null,\"o\":{\"k\":[1e3,true]}}}",
    "{\"id\":\"e\",\"input\":\"text\",\"version\":1,\"deadline\":1896112800250}",
    "{\"prompt\":\"a\",\"choices\":[\"x\",\"y\"],\"prompt_logprobs\":true,\"top_logprobs\":2,\"truncate\":"
    "true}",
    "{\"prompt\":\"a\",\"n\":2,\"logit_bias\":{\"7\":-1.5},\"response_format\":{\"type\":\"json_schema\","
    "\"json_schema\":{\"name\":\"n\",\"schema\":{\"enum\":[1.10]}}}}",
    NULL,
};

static inline mr_buf seed_as_avro(const char *json) {
    mr_job job;
    mr_buf record = {0};
    mr_error err;
    fuzz_check(mr_job_decode(codec_of(MR_FORMAT_AVRO), mr_str_of(json), &job, &err));
    fuzz_check(mr_job_encode(codec_of(MR_FORMAT_AVRO), &job, &record, &err));
    mr_job_free(&job);
    return record;
}
