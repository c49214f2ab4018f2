#include "base/log.h"

#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "base/buf.h"
#include "base/utf8.h"

static _Atomic mr_log_level threshold = MR_LOG_INFO;

void mr_log_set_level(mr_log_level level) {
    threshold = level;
}

static void add_escaped(mr_buf *line, mr_str text) {
    const unsigned char *bytes = (const unsigned char *)text.data;
    for (size_t i = 0; i < text.size; i++) {
        bool is_c1 = bytes[i] == 0xC2 && bytes[i + 1] < 0xA0; /* U+0080 to U+009F */
        i += is_c1;
        if (is_c1 || bytes[i] < ' ' || bytes[i] == 0x7F) {
            mr_buf_printf(line, "\\x%02x", bytes[i]);
        } else {
            mr_buf_add_byte(line, bytes[i]);
        }
    }
}

void mr_log(mr_log_level level, const char *format, ...) {
    static const char *const names[] = {"debug", "info", "warning", "error"};
    if (level < threshold) return;

    mr_buf raw = {0}, text = {0}, line = {0};
    va_list args;
    va_start(args, format);
    mr_buf_vprintf(&raw, format, args);
    va_end(args);
    mr_utf8_repair(&text, mr_buf_str(&raw));

    char stamp[sizeof "1970-01-01T00:00:00Z"] = "";
    time_t now = time(NULL);
    struct tm utc;
    (void)strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &utc));
    mr_buf_printf(&line, "%s %s: ", stamp, names[level]);
    add_escaped(&line, mr_buf_str(&text));
    mr_buf_add_byte(&line, '\n');
    (void)fwrite(line.data, 1, line.size, stderr); /* one call, so that threads' lines never mix */

    mr_buf_free(&raw);
    mr_buf_free(&text);
    mr_buf_free(&line);
}
