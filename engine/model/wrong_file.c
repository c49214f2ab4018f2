#include "engine/model/wrong_file.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/utf8.h"

static const char web_page[] = "an HTML or XML page, which a failed download leaves: download the file again";
static const char old_ggml[] = "in a GGML format from before GGUF: convert the original model again";

static const struct {
    size_t offset;
    const char *bytes, *description;
} signatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer: run `git lfs pull` to get the real file"},
    {0, "<!doctype", web_page},
    {0, "<html", web_page},
    {0, "<?xml", web_page},
    {0, "PK\x03\x04", "a zip archive or a PyTorch checkpoint: use a model in GGUF or safetensors"},
    {0, "\x1f\x8b\x08", "compressed with gzip: unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd: unpack it first"},
    {0, "\x80\x02\x8a\x0a", "a PyTorch checkpoint: use a model in GGUF or safetensors"},
    {0, "lmgg", old_ggml},
    {0, "fmgg", old_ggml},
    {0, "tjgg", old_ggml},
    {0, "GGUF", "a GGUF file: name the file itself as the model"},
    {8, "{\"", "a safetensors file: name the folder that holds it and config.json as the model"},
    {0, "{", "JSON: name a GGUF file, or the folder that holds config.json, as the model"},
};

static const char *match(mr_str head) {
    for (size_t i = 0; i < MR_COUNT(signatures); i++) {
        size_t offset = signatures[i].offset, size = strlen(signatures[i].bytes);
        if (offset + size > head.size || (offset && head.data[offset - 1])) continue; /* after a length */
        if (strncasecmp(head.data + offset, signatures[i].bytes, size) == 0) {
            return signatures[i].description;
        }
    }
    return NULL;
}

static bool is_zeros(mr_str head) {
    static const char zeros[MR_WRONG_FILE_HEAD_BYTES] = {0};
    return head.size >= sizeof zeros && memcmp(head.data, zeros, sizeof zeros) == 0;
}

const char *mr_wrong_file_describe(mr_str head) {
    if (head.size == 0) return "empty: download it again";
    if (is_zeros(head)) return "all zeros at its start, as an unfinished download or copy is: fetch it again";
    const char *description = match(head);
    mr_str text = mr_utf8_skip_bom(head);
    while (text.size && isspace((unsigned char)text.data[0])) text = (mr_str){text.data + 1, text.size - 1};
    return description ? description : match(text);
}
