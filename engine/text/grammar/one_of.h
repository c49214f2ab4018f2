/* oneOf is anyOf, and so can be enforced, where no value can match two of its branches. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Whether its branches differ in type, in their fixed values, or in those of one key, as in Pydantic's
 * tagged unions. That key is made required in each. */
bool mr_one_of_separate(json_t *root, const json_t *schema);
