#include "base/log.h"

#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "base/buf.h"
#include "base/utf8.h"

static _Atomic mr_log_level threshold = MR_LOG_INFO;
static mr_log_sink *_Atomic redirection;

void mr_log_set_level(mr_log_level level) {
    threshold = level;
}

void mr_log_redirect(mr_log_sink *sink) {
    redirection = sink;
}

bool mr_log_is_redirected(void) {
    return redirection != NULL;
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

static void print(mr_log_level level, const char *message) {
    static const char *const names[] = {"debug", "info", "warning", "error"};
    char stamp[sizeof "1970-01-01T00:00:00Z"] = "";
    time_t now = time(NULL);
    struct tm utc;
    (void)strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &utc));
    mr_buf line = {0};
    mr_buf_printf(&line, "%s %s: %s\n", stamp, names[level], message);
    (void)fwrite(line.data, 1, line.size, stderr); /* one call, so that threads' lines never mix */
    mr_buf_free(&line);
}

void mr_log(mr_log_level level, const char *format, ...) {
    if (level < threshold) return;

    mr_buf raw = {0}, text = {0}, message = {0};
    va_list args;
    va_start(args, format);
    mr_buf_vprintf(&raw, format, args);
    va_end(args);
    mr_utf8_repair(&text, mr_buf_str(&raw));
    add_escaped(&message, mr_buf_str(&text));

    mr_log_sink *sink = redirection;
    (sink ? sink : print)(level, mr_buf_str(&message).data);

    mr_buf_free(&raw);
    mr_buf_free(&text);
    mr_buf_free(&message);
}
