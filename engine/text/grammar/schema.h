/* Reads a JSON Schema into shapes. They allow only values that the schema does, but not all of those:
 * keys come in the schema's order, say. docs/json.md has the list. */
#pragma once

#include "engine/text/grammar/shapes.h"

/* `shapes` starts as {0}. Free it after a failure too. */
bool mr_schema_compile(mr_str text, mr_shapes *shapes, mr_error *err);
