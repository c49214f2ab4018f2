#include "base/error.h"

#include <stdarg.h>
#include <string.h>

#include "base/buf.h"
#include "base/utf8.h"

/* Messages quote users' bytes, so they are repaired, and cut between characters. Frees `text`. */
static void store(mr_error *err, mr_buf *text) {
    static const char ellipsis[] = "...";
    mr_buf clean = {0};
    mr_utf8_repair(&clean, mr_buf_str(text));
    if (clean.size >= sizeof err->message) {
        mr_buf_truncate(&clean, mr_utf8_floor(mr_buf_str(&clean), sizeof err->message - sizeof ellipsis));
        mr_buf_add_text(&clean, ellipsis);
    }
    memcpy(err->message, mr_buf_str(&clean).data, clean.size + 1);
    mr_buf_free(&clean);
    mr_buf_free(text);
}

mr_error *mr_error_set(mr_error *err, mr_status status, const char *format, ...) {
    mr_buf text = {0};
    va_list args;
    va_start(args, format);
    mr_buf_vprintf(&text, format, args);
    va_end(args);
    err->status = status;
    store(err, &text);
    return err;
}

mr_error *mr_error_prefix(mr_error *err, const char *format, ...) {
    mr_buf text = {0};
    va_list args;
    va_start(args, format);
    mr_buf_vprintf(&text, format, args);
    va_end(args);
    mr_buf_printf(&text, ": %s", err->message);
    store(err, &text);
    return err;
}

const char *mr_status_code(mr_status status) {
    switch (status) {
    case MR_OK: return "ok";
    case MR_BAD_JOB: return "invalid_job";
    case MR_JOB_TOO_LONG: return "too_long";
    case MR_CANCELLED: return "cancelled";
    case MR_EXPIRED: return "deadline_passed";
    case MR_WRONG_MODEL: return "wrong_model";
    case MR_CRASHED: return "crashed_worker";
    case MR_BAD_USAGE: return "invalid_setting";
    case MR_BAD_INPUT: return "invalid_input";
    case MR_BAD_MODEL: return "model_error";
    case MR_UNAVAILABLE: return "unavailable";
    case MR_SYSTEM: break;
    }
    return "system_error";
}
