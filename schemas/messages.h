/* A job's `messages`, in OpenAI's shape. A message's content is a string, or a list of text parts. */
#pragma once

#include "engine/request.h"
#include "schemas/json.h"

/* `list` may be NULL. Parts are joined with line breaks. What was read stays in `request`, even on failure.
 */
bool mr_messages_read(const json_t *list, mr_request *request, mr_error *err);

json_t *mr_messages_to_json(const mr_request *request);
