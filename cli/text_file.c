#include "cli/text_file.h"

#include "base/file.h"
#include "base/utf8.h"

bool mr_text_file_read(const char *path, size_t max_bytes, mr_buf *text, mr_error *err) {
    mr_buf raw = {0};
    bool ok = mr_file_read(path, max_bytes, &raw, err);
    if (ok && !mr_utf8_is_valid(mr_buf_str(&raw))) {
        ok = mr_fail(err, MR_BAD_INPUT, "%s is not UTF-8 at byte %zu: save it as UTF-8", path,
                     mr_utf8_valid_size(mr_buf_str(&raw)));
    }
    mr_str bytes = mr_utf8_skip_bom(mr_buf_str(&raw));
    for (size_t i = 0; ok && i < bytes.size; i++) {
        if (bytes.data[i] == '\r' && bytes.data[i + 1] == '\n') continue;
        if (bytes.data[i] != '\n' || i + 1 < bytes.size) mr_buf_add_byte(text, bytes.data[i]);
    }
    mr_buf_free(&raw);
    return ok;
}
