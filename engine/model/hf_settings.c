#include "engine/model/hf_settings.h"

#include <float.h>

bool mr_hf_read_count(const json_t *json, const char *key, int max, int *value, mr_error *err) {
    const json_t *member = mr_json_member(json, key);
    int64_t number = *value;
    if ((member && !mr_json_whole(member, max, &number)) || number < 1 || number > max) {
        return mr_fail(err, MR_BAD_INPUT, "%s must be a whole number from 1 to %d", key, max);
    }
    *value = (int)number;
    return true;
}

bool mr_hf_read_positive(const json_t *json, const char *key, double *value, mr_error *err) {
    const json_t *member = mr_json_member(json, key);
    if (member) *value = json_number_value(member);
    if (*value >= FLT_MIN && *value <= FLT_MAX) return true;
    return mr_fail(err, MR_BAD_INPUT, "%s must be a positive number", key);
}

bool mr_hf_read_switch(const json_t *json, const char *key, bool *value, mr_error *err) {
    const json_t *member = mr_json_member(json, key);
    if (member) *value = json_is_true(member);
    return !member || json_is_boolean(member) || mr_fail(err, MR_BAD_INPUT, "%s must be true or false", key);
}

bool mr_hf_require_number(const json_t *json, const char *key, double only, mr_error *err) {
    const json_t *member = mr_json_member(json, key);
    return !member || json_number_value(member) == only || mr_json_refuse(json, key, err);
}

bool mr_hf_require_text(const json_t *json, const char *key, const char *only, mr_error *err) {
    return !mr_json_member(json, key) || mr_json_member_is(json, key, only) || mr_json_refuse(json, key, err);
}

bool mr_hf_require_true(const json_t *json, const char *key, mr_error *err) {
    const json_t *member = mr_json_member(json, key);
    return !member || json_is_true(member) || mr_json_refuse(json, key, err);
}
