#include "engine/model/wrong_file.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"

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
    {0, "lmgg", old_ggml},
    {0, "fmgg", old_ggml},
    {0, "tjgg", old_ggml},
    {0, "GGUF", "a GGUF file: name the file itself as the model"},
    {8, "{\"", "a safetensors file: name the folder that holds it and config.json as the model"},
    {0, "{", "JSON: name a GGUF file, or the folder that holds config.json, as the model"},
};

const char *mr_wrong_file_describe(mr_str head) {
    if (head.size == 0) return "empty: download it again";
    for (size_t i = 0; i < MR_COUNT(signatures); i++) {
        size_t offset = signatures[i].offset, size = strlen(signatures[i].bytes);
        if (offset + size <= head.size && strncasecmp(head.data + offset, signatures[i].bytes, size) == 0) {
            return signatures[i].description;
        }
    }
    return NULL;
}
