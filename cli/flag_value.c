#include "cli/flag_value.h"

#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"

/* The place of `text` in "a|b|c", in any letter case, or -1. */
static int find_choice(const char *choices, const char *text) {
    size_t size = strlen(text);
    for (int place = 0;; place++) {
        size_t length = strcspn(choices, "|");
        if (length == size && strncasecmp(choices, text, size) == 0) return place;
        if (!choices[length]) return -1;
        choices += length + 1;
    }
}

/* The C library would also take leading spaces, hexadecimal, "inf" and "nan". */
static bool is_made_of(const char *text, const char *characters) {
    return *text && !text[strspn(text, characters)];
}

static bool parse_integer(const char *text, int64_t *number) {
    char *end = NULL;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return is_made_of(text, "+-0123456789") && !*end && !errno;
}

static bool store_switch(bool *value, const char *text, mr_error *err) {
    int place = find_choice("false|true|0|1|no|yes|off|on", text);
    if (place < 0) return mr_fail(err, MR_BAD_USAGE, "takes true or false, not \"%s\"", text);
    *value = place % 2;
    return true;
}

static bool store_int(const mr_flag *flag, int *value, const char *text, mr_error *err) {
    int64_t number = 0, min = (int64_t)MR_MAX(flag->min, INT_MIN), max = (int64_t)MR_MIN(flag->max, INT_MAX);
    if (!parse_integer(text, &number) || number < min || number > max) {
        return mr_fail(err, MR_BAD_USAGE, "takes a whole number from %d to %d, not \"%s\"", (int)min,
                       (int)max, text);
    }
    *value = (int)number;
    return true;
}

static bool store_int64(int64_t *value, const char *text, mr_error *err) {
    int64_t number = 0;
    if (!parse_integer(text, &number)) {
        return mr_fail(err, MR_BAD_USAGE, "takes a whole number that fits in 64 bits, not \"%s\"", text);
    }
    *value = number;
    return true;
}

static bool store_float(const mr_flag *flag, float *value, const char *text, mr_error *err) {
    char *end = NULL;
    errno = 0;
    float number = strtof(text, &end);
    bool is_number = is_made_of(text, "+-.0123456789eE") && !*end && !errno;
    if (!is_number || number < (float)flag->min || number > (float)flag->max) {
        return mr_fail(err, MR_BAD_USAGE, "takes a number from %g to %g, not \"%s\"", flag->min, flag->max,
                       text);
    }
    *value = number;
    return true;
}

static bool store_choice(const mr_flag *flag, int *value, const char *text, mr_error *err) {
    int place = find_choice(flag->value_name, text);
    if (place < 0) return mr_fail(err, MR_BAD_USAGE, "takes one of %s, not \"%s\"", flag->value_name, text);
    *value = place;
    return true;
}

bool mr_flag_store(const mr_flag *flag, void *values, const char *text, mr_error *err) {
    void *value = (char *)values + flag->offset;
    switch (flag->kind) {
    case MR_FLAG_SWITCH: return store_switch(value, text, err);
    case MR_FLAG_INT: return store_int(flag, value, text, err);
    case MR_FLAG_INT64: return store_int64(value, text, err);
    case MR_FLAG_FLOAT: return store_float(flag, value, text, err);
    case MR_FLAG_CHOICE: return store_choice(flag, value, text, err);
    case MR_FLAG_TEXT: *(const char **)value = text; break;
    case MR_FLAG_LIST: {
        mr_flag_list *list = value;
        list->items[list->count++] = text;
        break;
    }
    }
    return true;
}
