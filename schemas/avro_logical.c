#include "schemas/avro_logical.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/utf8.h"

enum { DAY_SECONDS = 86400, WIDE_BYTES = 16, MOST_DIGITS = 39 };

static const struct {
    const char *name, *zone;
    int64_t per_second;
    int digits;
} timestamps[] = {
    {"timestamp-millis", "Z", 1000, 3},      {"local-timestamp-millis", "", 1000, 3},
    {"timestamp-micros", "Z", 1000000, 6},   {"local-timestamp-micros", "", 1000000, 6},
    {"timestamp-nanos", "Z", 1000000000, 9}, {"local-timestamp-nanos", "", 1000000000, 9},
};

static bool is(const mr_avro_type *type, const char *logical) {
    return type->logical && strcmp(type->logical, logical) == 0;
}

static json_t *take_text(mr_buf *text) {
    json_t *value = mr_json_bytes(mr_buf_str(text));
    mr_buf_free(text);
    return value;
}

static void add_time(mr_buf *out, time_t seconds, bool has_clock) {
    struct tm utc = {0};
    (void)gmtime_r(&seconds, &utc); /* 2^63 milliseconds are 300 million years, which fit */
    mr_buf_printf(out, "%04d-%02d-%02d", utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday);
    if (has_clock) mr_buf_printf(out, "T%02d:%02d:%02d", utc.tm_hour, utc.tm_min, utc.tm_sec);
}

json_t *mr_avro_show_integer(const mr_avro_type *type, int64_t number) {
    mr_buf text = {0};
    if (type->kind == MR_AVRO_INT && is(type, "date")) add_time(&text, number * DAY_SECONDS, false);
    for (size_t i = 0; i < MR_COUNT(timestamps); i++) {
        if (!is(type, timestamps[i].name)) continue;
        int64_t unit = timestamps[i].per_second, part = number % unit;
        add_time(&text, number / unit - (part < 0), true);
        if (part) mr_buf_printf(&text, ".%0*" PRId64, timestamps[i].digits, part < 0 ? part + unit : part);
        mr_buf_add_text(&text, timestamps[i].zone);
    }
    return text.size ? take_text(&text) : mr_json_made(json_integer(number));
}

/* Two's complement, big-endian. */
static json_t *show_decimal(mr_str bytes, int64_t scale) {
    if (bytes.size > WIDE_BYTES || scale < 0 || scale > MOST_DIGITS) return NULL;
    bool is_negative = bytes.size > 0 && (bytes.data[0] & 0x80);
    unsigned __int128 number = is_negative ? ~(unsigned __int128)0 : 0;
    for (size_t i = 0; i < bytes.size; i++) number = number << 8 | (unsigned char)bytes.data[i];
    if (is_negative) number = -number;
    char text[MOST_DIGITS + sizeof "-0."], *end = text + sizeof text, *at = end;
    for (int place = 0; number || place <= scale; place++, number /= 10) {
        if (place == scale && place > 0) *--at = '.';
        *--at = (char)('0' + (int)(number % 10));
    }
    if (is_negative) *--at = '-';
    return mr_json_bytes((mr_str){at, (size_t)(end - at)});
}

static json_t *show_uuid(mr_str bytes) {
    mr_buf text = {0};
    for (size_t i = 0; i < bytes.size; i++) {
        bool starts_group = i == 4 || i == 6 || i == 8 || i == 10;
        mr_buf_printf(&text, "%s%02x", starts_group ? "-" : "", (unsigned char)bytes.data[i]);
    }
    return take_text(&text);
}

json_t *mr_avro_show_bytes(const mr_avro_type *type, mr_str bytes) {
    if (is(type, "decimal")) return show_decimal(bytes, type->scale);
    if (is(type, "uuid") && bytes.size == WIDE_BYTES) return show_uuid(bytes);
    return mr_utf8_is_valid(bytes) ? mr_json_bytes(bytes) : mr_json_base64(bytes);
}
