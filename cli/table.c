#include "cli/table.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define NUMBER_FLAGS (JSON_ENCODE_ANY | JSON_REAL_PRECISION(5))

/* Text stays one cell, and in a spreadsheet never a formula. */
static void print_text(const char *text, bool csv) {
    if (csv) (void)fputs(*text && strchr("=+-@\t\r", *text) ? "\"'" : "\"", stdout);
    for (; *text; text++) {
        if (csv ? *text == '"' : strchr("|\\", *text) != NULL) (void)putchar(csv ? '"' : '\\');
        (void)putchar(iscntrl((unsigned char)*text) ? ' ' : *text);
    }
    if (csv) (void)putchar('"');
}

typedef enum { NAMES, RULE, VALUES } line_kind;

static void print_line(json_t *row, line_kind kind, bool csv) {
    const char *name = NULL, *separator = csv ? "" : "| ";
    json_t *value = NULL;
    json_object_foreach(row, name, value) {
        (void)fputs(separator, stdout);
        separator = csv ? "," : " | ";
        if (kind != VALUES) {
            (void)fputs(kind == NAMES ? name : "---", stdout);
        } else if (json_is_string(value)) {
            print_text(json_string_value(value), csv);
        } else {
            (void)json_dumpf(value, stdout, NUMBER_FLAGS);
        }
    }
    (void)puts(csv ? "" : " |");
}

void mr_table_print(const json_t *rows, mr_table_format format) {
    if (format == MR_TABLE_JSON) {
        (void)json_dumpf(rows, stdout, JSON_INDENT(2) | NUMBER_FLAGS);
        (void)putchar('\n');
        return;
    }
    bool csv = format == MR_TABLE_CSV;
    print_line(json_array_get(rows, 0), NAMES, csv);
    if (!csv) print_line(json_array_get(rows, 0), RULE, csv);
    for (size_t i = 0; i < json_array_size(rows); i++) print_line(json_array_get(rows, i), VALUES, csv);
}
