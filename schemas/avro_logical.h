/* Avro's logical types and raw bytes, as the text that a table shows for them. */
#pragma once

#include "schemas/avro_schema.h"

/* A date or a timestamp in ISO 8601. Any other integer stays a number. */
json_t *mr_avro_show_integer(const mr_avro_type *type, int64_t number);

/* A decimal's digits or a UUID. Other bytes are text if they are UTF-8, and else base64. NULL for a decimal
 * past 128 bits. */
json_t *mr_avro_show_bytes(const mr_avro_type *type, mr_str bytes);
