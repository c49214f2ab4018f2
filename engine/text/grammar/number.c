#include "engine/text/grammar/number.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"

#define ONE INT64_C(1000000000000000)

enum { START, SIGN, DIGITS, POINT, FRACTION, EXPONENT, EXPONENT_SIGN, EXPONENT_DIGIT, EXPONENT_END };

/* How `value` compares with `bound`, once a program has parsed both: below, at or above zero. */
static int compare(mr_fixed value, const json_t *bound, bool is_integer) {
    if (is_integer) {
        long double whole = (long double)(int64_t)(value / ONE); /* holds 64 bits on x86 and on Arm */
        long double limit =
            json_is_integer(bound) ? (long double)json_integer_value(bound) : json_real_value(bound);
        return (whole > limit) - (whole < limit);
    }
    char text[48]; /* with no decimal point, which would depend on the locale */
    mr_fixed magnitude = value < 0 ? -value : value;
    (void)snprintf(text, sizeof text, "%s%" PRId64 "%015" PRId64 "e-15", value < 0 ? "-" : "",
                   (int64_t)(magnitude / ONE), (int64_t)(magnitude % ONE));
    double parsed = strtod(text, NULL), limit = json_number_value(bound);
    return (parsed > limit) - (parsed < limit);
}

/* The first value of the range that compares with `bound` as `least` or higher, or the one past its end. */
static mr_fixed first_reaching(const mr_number_range *range, const json_t *bound, int least) {
    mr_fixed step = range->is_integer ? ONE : 1, low = range->min / step, high = range->max / step + 1;
    while (low < high) {
        mr_fixed middle = low + (high - low) / 2;
        if (compare(middle * step, bound, range->is_integer) >= least) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low * step;
}

mr_number_range mr_number_range_of(const json_t *schema, bool is_integer) {
    static const struct {
        const char *keyword;
        bool is_lower;
        int least;
    } bounds[] = {{"minimum", true, 0},
                  {"exclusiveMinimum", true, 1},
                  {"maximum", false, 1},
                  {"exclusiveMaximum", false, 0}};
    mr_number_range range = {(mr_fixed)INT64_MIN * ONE, (mr_fixed)INT64_MAX * ONE, is_integer, !is_integer};
    for (size_t i = 0; i < MR_COUNT(bounds); i++) {
        const json_t *bound = json_object_get(schema, bounds[i].keyword);
        if (!bound) continue;
        /* A double holds each whole number in this range, so programs agree on how it meets a bound. */
        if (range.takes_exponent)
            range = (mr_number_range){.min = (mr_fixed)-ONE * ONE, .max = (mr_fixed)ONE * ONE};
        mr_fixed edge = first_reaching(&range, bound, bounds[i].least);
        if (bounds[i].is_lower) {
            range.min = edge;
        } else {
            range.max = edge - (is_integer ? ONE : 1);
        }
    }
    return range;
}

/* Whether the range has a number of this one's sign, with a magnitude from `low` to `high`. Zero has no
 * minus sign. */
static bool reaches(const mr_number *number, const mr_number_range *range, mr_fixed low, mr_fixed high) {
    if (!number->is_negative) return MR_MAX(low, range->min) <= MR_MIN(high, range->max);
    mr_fixed least = MR_MAX(-range->max, range->is_integer ? ONE : 1);
    return MR_MAX(low, least) <= MR_MIN(high, -range->min);
}

static bool add_whole_digit(mr_number *number, const mr_number_range *range, int digit) {
    if (number->phase == DIGITS && number->magnitude == 0) return false;
    number->phase = DIGITS;
    number->unit = ONE;
    number->magnitude = number->magnitude * 10 + (mr_fixed)digit * ONE;
    mr_fixed most = number->is_negative ? -range->min : range->max;
    for (mr_fixed low = number->magnitude, span = ONE; low <= most; low *= 10, span *= 10) {
        if (reaches(number, range, low, low + span - 1)) return true;
        if (low == 0) break;
    }
    return false;
}

static bool add_digit(mr_number *number, const mr_number_range *range, int digit) {
    switch (number->phase) {
    case POINT:
    case FRACTION:
        number->phase = FRACTION;
        number->unit /= 10;
        number->magnitude += (mr_fixed)digit * number->unit;
        return reaches(number, range, number->magnitude, number->magnitude + number->unit - 1);
    case EXPONENT:
    case EXPONENT_SIGN: number->phase = EXPONENT_DIGIT; return true;
    case EXPONENT_DIGIT: number->phase = EXPONENT_END; return true;
    case EXPONENT_END: return false;
    default: return add_whole_digit(number, range, digit);
    }
}

bool mr_number_step(mr_number *number, const mr_number_range *range, uint8_t byte) {
    if (byte >= '0' && byte <= '9') return add_digit(number, range, byte - '0');
    if (number->phase == START && byte == '-') {
        *number = (mr_number){.phase = SIGN, .is_negative = true};
        return range->min < 0;
    }
    if (number->phase == DIGITS && byte == '.' && !range->is_integer) {
        number->phase = POINT;
        return reaches(number, range, number->magnitude, number->magnitude + ONE - 1);
    }
    if ((byte == 'e' || byte == 'E') && range->takes_exponent && number->phase < EXPONENT &&
        mr_number_is_whole(number, range)) {
        number->phase = EXPONENT;
        return true;
    }
    if (number->phase != EXPONENT || (byte != '+' && byte != '-')) return false;
    number->phase = EXPONENT_SIGN;
    return true;
}

bool mr_number_is_whole(const mr_number *number, const mr_number_range *range) {
    return (number->phase == DIGITS || number->phase == FRACTION || number->phase >= EXPONENT_DIGIT) &&
           reaches(number, range, number->magnitude, number->magnitude);
}
