#include "schemas/job_defaults.h"

#include <string.h>

#include "base/alloc.h"

enum { MOST_RIVALS = 6 };

/* A job with the field takes no default for any of its rivals. */
static const struct {
    const char *field, *rivals[MOST_RIVALS];
} conflicts[] = {
    {"max_tokens", {"max_completion_tokens"}},
    {"max_completion_tokens", {"max_tokens"}},
    {"choices", {"response_format", "stop", "logprobs", "logit_bias", "ignore_eos", "n"}},
    {"response_format", {"choices", "stop", "ignore_eos"}},
};

static bool is_settled(const json_t *job, const char *name) {
    for (size_t i = 0; i < MR_COUNT(conflicts); i++) {
        for (size_t j = 0; j < MOST_RIVALS && conflicts[i].rivals[j]; j++) {
            if (strcmp(conflicts[i].rivals[j], name) == 0 && mr_members_get(job, conflicts[i].field).data)
                return true;
        }
    }
    return mr_members_get(job, name).data != NULL;
}

void mr_job_apply_defaults(json_t *job, json_t *defaults) {
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(defaults, name, value) {
        if (!is_settled(job, name)) mr_json_set(job, name, json_incref(value));
    }
}
