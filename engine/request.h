/* What is asked of the engine, and what it answers. Plain data that owns its memory. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"
#include "engine/text/message.h"

#define MR_DEFAULT_MAX_TOKENS 512

/* Penalties apply first, then temperature, top-k, top-p and min-p, in that order. */
typedef struct {
    float temperature;        /* 0 is greedy */
    int32_t top_k;            /* 0 is off */
    float top_p;              /* 1 is off */
    float min_p;              /* 0 is off */
    float presence_penalty;   /* subtracted once from each token already generated */
    float frequency_penalty;  /* subtracted for each time that it was generated */
    float repetition_penalty; /* scales each token of the prompt or the output; 1 is off */
} mr_sampling;

typedef struct {
    mr_str id; /* absent unless the job itself gave one: it is part of the default seed */

    /* A job has one of these three. */
    mr_str prompt;
    mr_str input; /* a text to embed */
    mr_message *messages;
    size_t n_messages;

    mr_str template_kwargs; /* a JSON object's text: more variables for the chat template */
    int32_t max_tokens;
    mr_sampling sampling;
    bool has_seed;
    int64_t seed;
    mr_str *stops;
    size_t n_stops;
    bool ignore_eos;
    bool logprobs;
} mr_request;

/* The defaults: greedy, MR_DEFAULT_MAX_TOKENS, and no prompt yet. */
mr_request mr_request_default(void);
/* Frees every string and array in it, and leaves the defaults. */
void mr_request_free(mr_request *request);
/* Checks all that needs no model: one of prompt, messages and input, UTF-8, ranges and limits. */
bool mr_request_check(const mr_request *request, mr_error *err);

typedef enum { MR_FINISH_STOP, MR_FINISH_LENGTH, MR_FINISH_ERROR } mr_finish;

/* "stop", "length" or "error". */
const char *mr_finish_name(mr_finish finish);

typedef struct {
    int32_t token;
    float logprob; /* finite; from the model's own distribution, before penalties and temperature */
    mr_str bytes;  /* may be part of a character */
} mr_logprob;

typedef struct {
    double queue_ms;      /* from submission until the first step that computed it */
    double prompt_ms;     /* from there to its first token */
    double generation_ms; /* from there to its last token */
} mr_timings;

typedef struct {
    mr_error error; /* status is MR_OK unless finish is MR_FINISH_ERROR */
    mr_finish finish;
    mr_str text;      /* valid UTF-8; absent after an error, and for an embedding */
    mr_str reasoning; /* what the model thought before `text`; absent if it marked none */
    float *embedding; /* for a job with `input`: finite values; else NULL */
    size_t n_embedding;
    int32_t prompt_tokens, cached_tokens, completion_tokens;
    mr_logprob *logprobs; /* NULL unless asked for; one entry for each of completion_tokens */
    size_t n_logprobs;
    mr_timings timings;
} mr_completion;

/* Frees every string and array in it, and leaves it zeroed. */
void mr_completion_free(mr_completion *completion);
