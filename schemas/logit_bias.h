/* A job's logit_bias: a map from a token's id, in digits, to a number. */
#pragma once

#include "engine/request.h"
#include "schemas/json.h"

/* `map` may be NULL. */
bool mr_logit_bias_read(json_t *map, mr_request *request, mr_error *err);
json_t *mr_logit_bias_to_json(const mr_request *request);
