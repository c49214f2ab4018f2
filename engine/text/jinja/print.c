#include "engine/text/jinja/print.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/text/jinja/sort.h"

/* ---- Numbers ---- */

/* The fewest digits that read back as the same number, laid out as Python does. It is always finite. */
static void print_float(mrj_run *run, mrj_writer *out, mrj_value value) {
    char text[32];
    int decimals = -1;
    do {
        mrj_charge(run, 32);
        (void)snprintf(text, sizeof text, "%.*e", ++decimals, value.real);
    } while (decimals < DBL_DECIMAL_DIG - 1 && strtod(text, NULL) != value.real);
    int exponent = (int)strtol(text + strcspn(text, "e") + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16) {
        mrj_write_as(run, out, mr_str_of(text), value.from_job);
    } else {
        mrj_write_format(run, out, value.from_job, "%.*f", decimals > exponent ? decimals - exponent : 1,
                         value.real);
    }
}

static void print_number(mrj_run *run, mrj_writer *out, mrj_value value) {
    if (value.kind == MRJ_FLOAT) {
        print_float(run, out, value);
    } else {
        mrj_write_format(run, out, value.from_job, "%" PRId64, value.integer);
    }
}

/* Writes a backslash and a letter, if `c` is one of `chars`: `letters` are in the same order. */
static bool print_short_escape(mrj_run *run, mrj_writer *out, mrj_char c, const char *chars,
                               const char *letters) {
    const char *found = c.code > 0 && c.code <= INT8_MAX ? strchr(chars, c.code) : NULL;
    if (found) mrj_write_as(run, out, (mr_str){(char[]){'\\', letters[found - chars]}, 2}, c.from_job);
    return found != NULL;
}

/* ---- Python's str and repr ---- */

static bool is_printable(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

static void print_quoted(mrj_run *run, mrj_writer *out, mr_marked text) {
    bool doubled = memchr(text.data, '\'', text.size) && !memchr(text.data, '"', text.size);
    mrj_write_text(run, out, doubled ? "\"" : "'");
    for (size_t at = 0; at < text.size;) {
        mrj_char c = mrj_next_char(text, &at);
        if (print_short_escape(run, out, c, doubled ? "\\\n\r\t" : "\\\n\r\t'", "\\nrt'")) continue;
        if (is_printable(c.code)) {
            mrj_write(run, out, c.text);
        } else if (c.code <= UINT8_MAX) {
            mrj_write_format(run, out, c.from_job, "\\x%02x", (unsigned)c.code);
        } else {
            mrj_write_format(run, out, c.from_job, c.code <= UINT16_MAX ? "\\u%04x" : "\\U%08x",
                             (unsigned)c.code);
        }
    }
    mrj_write_text(run, out, doubled ? "\"" : "'");
}

static void print_items(mrj_run *run, mrj_writer *out, mrj_value value, const char *open, const char *close) {
    mrj_enter(run);
    mrj_write_text(run, out, open);
    for (size_t i = 0; i < value.items.count; i++) {
        mrj_value item = value.items.at[i];
        if (i > 0) mrj_write_text(run, out, value.kind == MRJ_DICT && i % 2 ? ": " : ", ");
        if (item.kind == MRJ_STRING) {
            print_quoted(run, out, mrj_need_text(run, item));
        } else {
            mrj_print(run, out, item.kind == MRJ_UNDEFINED ? mrj_literal("Undefined") : item);
        }
    }
    mrj_write_text(run, out, close);
    mrj_leave(run);
}

void mrj_print(mrj_run *run, mrj_writer *out, mrj_value value) {
    switch (value.kind) {
    case MRJ_UNDEFINED: break;
    case MRJ_NONE: mrj_write_text(run, out, "None"); break;
    case MRJ_BOOL: mrj_write_text(run, out, value.integer ? "True" : "False"); break;
    case MRJ_INT:
    case MRJ_FLOAT: print_number(run, out, value); break;
    case MRJ_STRING: mrj_write(run, out, value.text); break;
    case MRJ_LIST: print_items(run, out, value, "[", "]"); break;
    case MRJ_TUPLE: print_items(run, out, value, "(", value.items.count == 1 ? ",)" : ")"); break;
    case MRJ_DICT: print_items(run, out, value, "{", "}"); break;
    default: mrj_cannot(run, "print", value);
    }
}

mrj_value mrj_to_string(mrj_run *run, mrj_value value) {
    if (value.kind == MRJ_STRING) return value;
    mrj_writer out = {0};
    mrj_print(run, &out, value);
    return mrj_string(mrj_written(&out));
}

/* ---- JSON ---- */

static void print_json_string(mrj_run *run, mrj_writer *out, mr_marked text, bool ascii_only) {
    mrj_write_text(run, out, "\"");
    for (size_t at = 0; at < text.size;) {
        mrj_char c = mrj_next_char(text, &at);
        if (print_short_escape(run, out, c, "\"\\\n\r\t\b\f", "\"\\nrtbf")) continue;
        if (c.code >= ' ' && (c.code <= '~' || !ascii_only)) {
            mrj_write(run, out, c.text);
        } else if (c.code <= UINT16_MAX) {
            mrj_write_format(run, out, c.from_job, "\\u%04x", (unsigned)c.code);
        } else {
            unsigned bits = (unsigned)c.code - 0x10000;
            mrj_write_format(run, out, c.from_job, "\\u%04x\\u%04x", 0xD800 | bits >> 10,
                             0xDC00 | (bits & 0x3FF));
        }
    }
    mrj_write_text(run, out, "\"");
}

static void print_json_line(mrj_run *run, mrj_writer *out, const mrj_json_style *style, int level) {
    if (!style->multiline) return;
    mrj_write_text(run, out, "\n");
    for (int i = 0; i < level; i++) mrj_write(run, out, style->indent);
}

static void print_json(mrj_run *run, mrj_writer *out, mrj_value value, const mrj_json_style *style,
                       int level);

static void print_json_pair(mrj_run *run, mrj_writer *out, mrj_items pair, const mrj_json_style *style,
                            int level) {
    mrj_value key = pair.at[0];
    const char *quote = mrj_is_number(key) || key.kind == MRJ_NONE ? "\"" : "";
    if (!*quote && key.kind != MRJ_STRING) mrj_cannot(run, "make a JSON key of", key);
    mrj_write_text(run, out, quote);
    print_json(run, out, key, style, level);
    mrj_write_text(run, out, quote);
    mrj_write(run, out, style->key_separator);
    print_json(run, out, pair.at[1], style, level);
}

static void print_json_items(mrj_run *run, mrj_writer *out, mrj_value value, const mrj_json_style *style,
                             int level) {
    bool is_dict = value.kind == MRJ_DICT;
    mrj_items items = is_dict ? mrj_pairs(run, value.items) : value.items;
    if (is_dict && style->sort_keys) items = mrj_sort(run, items, items, false);
    mrj_enter(run);
    mrj_write_text(run, out, is_dict ? "{" : "[");
    for (size_t i = 0; i < items.count; i++) {
        if (i > 0) mrj_write(run, out, style->item_separator);
        print_json_line(run, out, style, level + 1);
        if (is_dict) {
            print_json_pair(run, out, items.at[i].items, style, level + 1);
        } else {
            print_json(run, out, items.at[i], style, level + 1);
        }
    }
    if (items.count > 0) print_json_line(run, out, style, level);
    mrj_write_text(run, out, is_dict ? "}" : "]");
    mrj_leave(run);
}

static void print_json(mrj_run *run, mrj_writer *out, mrj_value value, const mrj_json_style *style,
                       int level) {
    switch (value.kind) {
    case MRJ_NONE: mrj_write_text(run, out, "null"); break;
    case MRJ_BOOL: mrj_write_text(run, out, value.integer ? "true" : "false"); break;
    case MRJ_INT:
    case MRJ_FLOAT: print_number(run, out, value); break;
    case MRJ_STRING: print_json_string(run, out, value.text, style->ascii_only); break;
    case MRJ_LIST:
    case MRJ_TUPLE:
    case MRJ_DICT: print_json_items(run, out, value, style, level); break;
    default: mrj_cannot(run, "make JSON of", value);
    }
}

void mrj_print_json(mrj_run *run, mrj_writer *out, mrj_value value, const mrj_json_style *style) {
    print_json(run, out, value, style, 0);
}

/* ---- HTML ---- */

static const char *entity_of(int32_t code) {
    switch (code) {
    case '&': return "&amp;";
    case '<': return "&lt;";
    case '>': return "&gt;";
    case '\'': return "&#39;";
    case '"': return "&#34;";
    default: return NULL;
    }
}

mrj_value mrj_escape_html(mrj_run *run, mrj_value value) {
    if (value.is_safe) return value;
    mr_marked text = mrj_to_string(run, value).text;
    mrj_writer out = {0};
    for (size_t at = 0; at < text.size;) {
        mrj_char c = mrj_next_char(text, &at);
        const char *entity = entity_of(c.code);
        mrj_write_as(run, &out, entity ? mr_str_of(entity) : mr_marked_str(c.text), c.from_job);
    }
    return (mrj_value){.kind = MRJ_STRING, .is_safe = true, .text = mrj_written(&out)};
}
