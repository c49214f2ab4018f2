#include "engine/text/grammar/strings.h"

#include <string.h>

#include "base/alloc.h"

/* Where a character has got to. TAIL_n and HEX_n have n bytes to go; HIGH and LOW are a surrogate pair's. */
enum {
    BETWEEN,
    TAIL_1,
    TAIL_2,
    TAIL_3,
    AFTER_E0,
    AFTER_ED,
    AFTER_F0,
    AFTER_F4,
    ESCAPE,
    HEX_1,
    HEX_2,
    HEX_3,
    HEX_4,
    AFTER_D,
    HIGH_2,
    HIGH_1,
    LOW_BACKSLASH,
    LOW_U,
    LOW_4,
    LOW_3,
    REFUSED,
};

static int hex_value(uint8_t byte) {
    if (byte >= '0' && byte <= '9') return byte - '0';
    byte |= 'a' - 'A';
    return byte >= 'a' && byte <= 'f' ? byte - 'a' + 10 : -1;
}

static int if_in(int value, int low, int high, int next) {
    return value >= low && value <= high ? next : REFUSED;
}

/* The ranges are those of the Unicode Standard's table of well-formed UTF-8. */
static int begin_character(uint8_t byte) {
    switch (byte) {
    case '"': return REFUSED;
    case '\\': return ESCAPE;
    case 0xE0: return AFTER_E0;
    case 0xED: return AFTER_ED;
    case 0xF0: return AFTER_F0;
    case 0xF4: return AFTER_F4;
    default:
        if (byte < 0xC2) return if_in(byte, ' ', 0x7F, BETWEEN);
        if (byte < 0xE0) return TAIL_1;
        return byte < 0xF0 ? TAIL_2 : if_in(byte, 0xF1, 0xF3, TAIL_3);
    }
}

static int continue_escape(int within, uint8_t byte) {
    int hex = hex_value(byte);
    switch (within) {
    case ESCAPE: return byte && strchr("\"\\/bfnrt", byte) ? BETWEEN : if_in(byte, 'u', 'u', HEX_4);
    case HEX_4: return if_in(hex, 0, 0xF, hex == 0xD ? AFTER_D : HEX_3);
    case AFTER_D: return if_in(hex, 0, 0xB, hex < 8 ? HEX_2 : HIGH_2);
    case HEX_3: return if_in(hex, 0, 0xF, HEX_2);
    case HEX_2: return if_in(hex, 0, 0xF, HEX_1);
    case HEX_1: return if_in(hex, 0, 0xF, BETWEEN);
    case HIGH_2: return if_in(hex, 0, 0xF, HIGH_1);
    case HIGH_1: return if_in(hex, 0, 0xF, LOW_BACKSLASH);
    case LOW_BACKSLASH: return if_in(byte, '\\', '\\', LOW_U);
    case LOW_U: return if_in(byte, 'u', 'u', LOW_4);
    case LOW_4: return if_in(hex, 0xD, 0xD, LOW_3);
    default: return if_in(hex, 0xC, 0xF, HEX_2);
    }
}

static int continue_character(int within, uint8_t byte) {
    switch (within) {
    case TAIL_1: return if_in(byte, 0x80, 0xBF, BETWEEN);
    case TAIL_2: return if_in(byte, 0x80, 0xBF, TAIL_1);
    case TAIL_3: return if_in(byte, 0x80, 0xBF, TAIL_2);
    case AFTER_E0: return if_in(byte, 0xA0, 0xBF, TAIL_1);
    case AFTER_ED: return if_in(byte, 0x80, 0x9F, TAIL_1);
    case AFTER_F0: return if_in(byte, 0x90, 0xBF, TAIL_2);
    case AFTER_F4: return if_in(byte, 0x80, 0x8F, TAIL_2);
    default: return continue_escape(within, byte);
    }
}

bool mr_string_step(mr_string *string, uint8_t byte) {
    if (string->within) {
        string->within = (uint8_t)continue_character(string->within, byte);
    } else {
        if (string->room == 0) return false;
        string->room -= string->room != MR_UNBOUNDED;
        string->needed -= string->needed != 0;
        string->within = (uint8_t)begin_character(byte);
    }
    return string->within != REFUSED;
}

/* In a layout a run of Y, M, D, h, m or s is a decimal field, x is a hex digit, and + is either sign. */
const mr_string_format *mr_string_format_find(const char *name) {
    static const mr_string_format formats[] = {
        {"date", {"\"YYYY-MM-DD\""}},
        {"time", {"\"hh:mm:ssZ\"", "\"hh:mm:ss+hh:mm\""}},
        {"date-time", {"\"YYYY-MM-DDThh:mm:ssZ\"", "\"YYYY-MM-DDThh:mm:ss+hh:mm\""}},
        {"uuid", {"\"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx\""}},
    };
    for (size_t i = 0; i < MR_COUNT(formats); i++) {
        if (strcmp(formats[i].name, name) == 0) return &formats[i];
    }
    return NULL;
}

static int most_in_field(const mr_formatted *formatted, char letter) {
    static const uint8_t days[] = {0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    int year = formatted->year;
    bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    switch (letter) {
    case 'Y': return 9999;
    case 'M': return 12;
    case 'D': return days[formatted->month] + (formatted->month == 2 && is_leap);
    case 'h': return 23;
    default: return 59;
    }
}

static bool add_digit(mr_formatted *formatted, const char *place, int digit) {
    int value = (place[-1] == *place ? formatted->field * 10 : 0) + digit, span = 1;
    for (const char *later = place + 1; *later == *place; later++) span *= 10;
    formatted->field = (uint16_t)value;
    if (*place == 'Y') formatted->year = formatted->field;
    if (*place == 'M') formatted->month = formatted->field;
    int least = strchr("YMD", *place) ? 1 : 0;
    return (value + 1) * span > least && value * span <= most_in_field(formatted, *place);
}

bool mr_formatted_step(mr_formatted *formatted, const char *layout, uint8_t byte) {
    const char *place = &layout[formatted->at++];
    if (strchr("YMDhms", *place))
        return byte >= '0' && byte <= '9' && add_digit(formatted, place, byte - '0');
    if (*place == 'x') return hex_value(byte) >= 0;
    return byte == (uint8_t)*place || (*place == '+' && byte == '-');
}
