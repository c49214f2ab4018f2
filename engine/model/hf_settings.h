/* Single settings of a Hugging Face config. Each leaves the default in *value where its key is absent, and a
 * default of 0 means that a number must be given. */
#pragma once

#include "engine/model/json_file.h"

bool mr_hf_read_count(const json_t *json, const char *key, int max, int *value, mr_error *err);
bool mr_hf_read_positive(const json_t *json, const char *key, double *value, mr_error *err);
bool mr_hf_read_switch(const json_t *json, const char *key, bool *value, mr_error *err);

/* These refuse a setting that is given, and is not the one that we support. */
bool mr_hf_require_number(const json_t *json, const char *key, double only, mr_error *err);
bool mr_hf_require_text(const json_t *json, const char *key, const char *only, mr_error *err);
bool mr_hf_require_true(const json_t *json, const char *key, mr_error *err);
