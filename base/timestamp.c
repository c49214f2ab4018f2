#include "base/timestamp.h"

#include <string.h>
#include <time.h>

static bool take_one_of(mr_str *rest, const char *characters) {
    if (!rest->size || !rest->data[0] || !strchr(characters, rest->data[0])) return false;
    *rest = (mr_str){rest->data + 1, rest->size - 1};
    return true;
}

static bool take_number(mr_str *rest, int n_digits, int max, int *number) {
    for (*number = 0; n_digits > 0; n_digits--) {
        if (!take_one_of(rest, "0123456789")) return false;
        *number = *number * 10 + (rest->data[-1] - '0');
    }
    return *number <= max;
}

static bool take_date(mr_str *rest, int64_t *seconds) {
    int year = 0, month = 0, day = 0;
    if (!take_number(rest, 4, 9999, &year) || !take_one_of(rest, "-") || !take_number(rest, 2, 12, &month) ||
        !take_one_of(rest, "-") || !take_number(rest, 2, 31, &day)) {
        return false;
    }
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *seconds = timegm(&date);
    return date.tm_mon == month - 1; /* timegm moves a day that does not exist into another month */
}

static bool take_hours_and_minutes(mr_str *rest, int *seconds) {
    int hours = 0, minutes = 0;
    bool ok =
        take_number(rest, 2, 23, &hours) && take_one_of(rest, ":") && take_number(rest, 2, 59, &minutes);
    *seconds = (hours * 60 + minutes) * 60;
    return ok;
}

static bool take_fraction(mr_str *rest, int *ms) {
    if (!take_one_of(rest, ".")) return true;
    size_t before = rest->size;
    for (int weight = 100; take_one_of(rest, "0123456789"); weight /= 10)
        *ms += (rest->data[-1] - '0') * weight;
    return rest->size < before;
}

static bool take_zone(mr_str *rest, int *seconds) {
    if (take_one_of(rest, "Zz")) return true;
    if (!take_one_of(rest, "+-")) return false;
    bool is_west = rest->data[-1] == '-';
    if (!take_hours_and_minutes(rest, seconds)) return false;
    if (is_west) *seconds = -*seconds;
    return true;
}

bool mr_timestamp_parse(mr_str text, int64_t *unix_ms) {
    int64_t midnight = 0;
    int minute = 0, second = 0, ms = 0, zone = 0;
    if (!take_date(&text, &midnight) || !take_one_of(&text, "Tt ") ||
        !take_hours_and_minutes(&text, &minute) || !take_one_of(&text, ":") ||
        !take_number(&text, 2, 60, &second) || !take_fraction(&text, &ms) || !take_zone(&text, &zone) ||
        text.size) {
        return false;
    }
    *unix_ms = (midnight + minute + second - zone) * 1000 + ms;
    return true;
}
