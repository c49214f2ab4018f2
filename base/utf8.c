#include "base/utf8.h"

#include <string.h>
#include <utf8proc.h>

enum { MAX_CONTINUATIONS = 3 };

static bool is_continuation(char byte) {
    return ((unsigned char)byte & 0xC0) == 0x80;
}

size_t mr_utf8_valid_size(mr_str text) {
    size_t at = 0;
    while (at < text.size) {
        utf8proc_int32_t code = 0;
        utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)text.data + at,
                                                 (utf8proc_ssize_t)(text.size - at), &code);
        if (size <= 0) break;
        at += (size_t)size;
    }
    return at;
}

bool mr_utf8_is_valid(mr_str text) {
    return mr_utf8_valid_size(text) == text.size;
}

void mr_utf8_repair(mr_buf *out, mr_str text) {
    for (;;) {
        size_t valid = mr_utf8_valid_size(text);
        mr_buf_add(out, text.data, valid);
        if (valid == text.size) return;
        mr_buf_add_text(out, "\xEF\xBF\xBD");
        text = (mr_str){text.data + valid + 1, text.size - valid - 1};
    }
}

size_t mr_utf8_floor(mr_str text, size_t size) {
    if (size >= text.size) return text.size;
    for (int i = 0; i < MAX_CONTINUATIONS && size > 0 && is_continuation(text.data[size]); i++) size--;
    return size;
}

size_t mr_utf8_settled_size(mr_str text) {
    if (text.size == 0) return 0;
    size_t last = mr_utf8_floor(text, text.size - 1);
    size_t needed = (size_t)utf8proc_utf8class[(unsigned char)text.data[last]];
    return last + needed > text.size ? last : text.size;
}

mr_str mr_utf8_skip_bom(mr_str text) {
    const mr_str mark = MR_STR("\xEF\xBB\xBF");
    if (text.size < mark.size || memcmp(text.data, mark.data, mark.size) != 0) return text;
    return (mr_str){text.data + mark.size, text.size - mark.size};
}
