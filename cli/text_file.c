#include "cli/text_file.h"

#include "base/file.h"
#include "base/utf8.h"

bool mr_text_file_read(const char *path, size_t max_bytes, mr_buf *text, mr_error *err) {
    if (!mr_file_read_text(path, max_bytes, text, err)) return false;
    if (text->size > 0 && text->data[text->size - 1] == '\n') mr_buf_truncate(text, text->size - 1);
    return mr_utf8_is_valid(mr_buf_str(text)) ||
           mr_fail(err, MR_BAD_INPUT, "%s is not UTF-8 near byte %zu: save it as UTF-8", path,
                   mr_utf8_valid_size(mr_buf_str(text)));
}
