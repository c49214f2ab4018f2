/* Values as text. An escape keeps the mark of the character that it stands for. */
#pragma once

#include "engine/text/jinja/value.h"

/* As Python's str() does, and so as {{ }} does. */
void mrj_print(mrj_run *run, mrj_writer *out, mrj_value value);
mrj_value mrj_to_string(mrj_run *run, mrj_value value);

/* The arguments of Python's json.dumps. */
typedef struct {
    bool ascii_only, sort_keys, multiline;
    mr_marked indent, item_separator, key_separator;
} mrj_json_style;

void mrj_print_json(mrj_run *run, mrj_writer *out, mrj_value value, const mrj_json_style *style);

/* A safe string: `value` with HTML's special characters escaped, unless it is safe already. */
mrj_value mrj_escape_html(mrj_run *run, mrj_value value);
