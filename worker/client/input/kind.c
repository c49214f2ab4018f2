#include "worker/client/input/kind.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "schemas/avro_container.h"

enum { HEAD_BYTES = 1 << 16, MAGIC_BYTES = 4 };

#define COMPRESSED "is compressed: unpack it, or pipe it in and name the input -"
#define WIDE_TEXT "is UTF-16 or UTF-32: save it as UTF-8"

static const struct {
    const char *start, *refusal;
} magics[] = {
    {"\x1F\x8B", COMPRESSED},
    {"\x28\xB5\x2F\xFD", COMPRESSED},
    {"\xFD\x37zX", COMPRESSED},
    {"BZh9", COMPRESSED},
    {"\xFF\xFE", WIDE_TEXT},
    {"\xFE\xFF", WIDE_TEXT},
    {"PK\x03\x04",
     "is an Excel workbook or a zip archive: save the sheet as CSV UTF-8, or unpack the archive"},
    {"\xD0\xCF\x11\xE0", "is an Excel workbook: save the sheet as CSV UTF-8"},
    {"PAR1\x15", "is Parquet: write it as Avro or JSON Lines, or use the Python package"},
};

bool mr_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

/* The next line that is not blank. Absent if it has not come whole, and empty at the end of `at`. */
static mr_str take_line(mr_cursor *at) {
    for (;;) {
        size_t size = mr_line_size(at->rest);
        bool is_last = size == at->rest.size;
        if (is_last && !at->is_all) return (mr_str){0};
        mr_str line = mr_trim(mr_utf8_skip_bom((mr_str){at->rest.data, size}));
        mr_cursor_advance(at, size + !is_last);
        if (line.size > 0 || is_last) return line;
    }
}

static bool ends_with(mr_str text, char byte) {
    return text.size > 0 && text.data[text.size - 1] == byte;
}

static bool is_object(mr_str line) {
    return mr_starts_with(line, "{") && !mr_starts_with(line, "{{") && ends_with(line, '}') &&
           !memchr(line.data, 0, line.size);
}

static bool has_object_line(mr_cursor head) {
    for (mr_str line; (line = take_line(&head)).size > 0;) {
        if (is_object(line)) return true;
    }
    return false;
}

/* A file in some older encoding has bytes that are not UTF-8, and no character past ASCII that is. One that
 * has both is UTF-8 with a broken row. */
static bool check_encoding(mr_cursor head, mr_error *err) {
    mr_cursor first = {0};
    head.rest.size = mr_utf8_settled_size(head.rest);
    while (head.rest.size > 0) {
        size_t valid = mr_utf8_valid_size(head.rest);
        for (size_t i = 0; i < valid; i++) {
            if ((unsigned char)head.rest.data[i] >= 0x80) return true;
        }
        mr_cursor_advance(&head, valid);
        if (head.rest.size > 0 && !first.line) first = head;
        mr_cursor_advance(&head, head.rest.size > 0);
    }
    return !first.line || mr_fail(err, MR_BAD_INPUT,
                                  "is not UTF-8: line %" PRId64
                                  " has the byte %02X, as in Latin-1 or Windows-1252. Save it as "
                                  "CSV UTF-8, or convert it with iconv",
                                  first.line, (unsigned char)first.rest.data[0]);
}

/* JSON Lines whose first line is broken are still JSON Lines: that is only one job's error. */
static mr_file_kind kind_of_text(mr_cursor head, bool is_cut, mr_file_kind expected, mr_error *err) {
    mr_cursor at = head;
    mr_str first = take_line(&at);
    if (!first.data) return MR_KIND_UNKNOWN;
    if (first.size == 0 && !is_cut) return MR_KIND_JSON_LINES;
    if (expected != MR_KIND_CSV && is_object(first)) return MR_KIND_JSON_LINES;
    mr_str second = take_line(&at);
    if (!second.data) return MR_KIND_UNKNOWN;
    if (memchr(first.data, 0, MR_MIN(first.size, MAGIC_BYTES)) && !is_object(second)) {
        mr_error_set(err, MR_BAD_INPUT, WIDE_TEXT);
        return MR_KIND_REFUSED;
    }
    if (expected != MR_KIND_CSV) {
        if (mr_starts_with(first, "["))
            return ends_with(first, ']') && is_object(second) ? MR_KIND_JSON_LINES : MR_KIND_JSON_VALUES;
        bool is_spread = second.size > 0 && (!mr_starts_with(second, "{") || ends_with(first, '['));
        if (mr_starts_with(first, "{")) return is_spread ? MR_KIND_JSON_VALUES : MR_KIND_JSON_LINES;
        if (first.size == 0 || is_object(second)) return MR_KIND_JSON_LINES;
        if (expected == MR_KIND_JSON_LINES && has_object_line(head)) return MR_KIND_JSON_LINES;
    }
    return check_encoding(head, err) ? MR_KIND_CSV : MR_KIND_REFUSED;
}

mr_file_kind mr_kind_of(const mr_cursor *at, mr_file_kind expected, mr_error *err) {
    if (mr_starts_with(at->rest, MR_AVRO_MAGIC)) return MR_KIND_AVRO;
    for (size_t i = 0; i < MR_COUNT(magics); i++) {
        if (!mr_starts_with(at->rest, magics[i].start)) continue;
        mr_error_set(err, MR_BAD_INPUT, "%s", magics[i].refusal);
        return MR_KIND_REFUSED;
    }
    bool is_cut = at->rest.size >= HEAD_BYTES;
    mr_cursor head = *at;
    head.rest.size = MR_MIN(head.rest.size, HEAD_BYTES);
    head.is_all |= is_cut;
    return kind_of_text(head, is_cut, expected, err);
}
