/* Joins the parts of a split model. Each is a GGUF file with some of the tensors, and three keys: split.no,
 * from 0, split.count and split.tensors.count. Only the first has the model's own keys. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "engine/model/gguf_format.h"
#include "engine/model/names.h"

#define ENDING "-00000-of-00000.gguf"
enum { ENDING_BYTES = sizeof ENDING - 1, DIGITS = 5, NUMBER_AT = 1, COUNT_AT = 10 };

int mr_gguf_parts_named(const char *name) {
    size_t size = strlen(name);
    if (size < ENDING_BYTES) return 1;
    char shape[sizeof ENDING];
    const char *ending = name + size - ENDING_BYTES;
    for (size_t i = 0; i < sizeof shape; i++)
        shape[i] = (char)(ending[i] >= '0' && ending[i] <= '9' ? '0' : ending[i]);
    if (strcasecmp(shape, ENDING) != 0) return 1;
    long number = strtol(ending + NUMBER_AT, NULL, 10), count = strtol(ending + COUNT_AT, NULL, 10);
    return number >= 1 && number <= count ? (int)count : 1;
}

char *mr_gguf_part_name(const char *name, int part) {
    if (mr_gguf_parts_named(name) == 1) return mr_strdup(name);
    int at = (int)strlen(name) - ENDING_BYTES + NUMBER_AT;
    return mr_sprintf("%.*s%0*d%s", at, name, DIGITS, part + 1, name + at + DIGITS);
}

int mr_gguf_part_count(const mr_gguf *gguf) {
    return gguf->n_parts;
}

uint64_t mr_gguf_file_bytes(const mr_gguf *gguf) {
    uint64_t bytes = 0;
    for (int i = 0; i < gguf->n_parts; i++) bytes += gguf->parts[i].bytes;
    return bytes;
}

typedef struct {
    int64_t number, count, n_tensors;
} split;

static bool read_split(const mr_gguf *gguf, split *keys, mr_error *err) {
    *keys = (split){.count = 1};
    return (mr_gguf_int(gguf, "split.no", &keys->number, err) &&
            mr_gguf_int(gguf, "split.count", &keys->count, err) &&
            mr_gguf_int(gguf, "split.tensors.count", &keys->n_tensors, err)) ||
           mr_fail_in(err, "%s", gguf->parts->path);
}

static bool check_model(const char *path, const split *model, mr_error *err) {
    if (model->count > MR_MAX_MODEL_PARTS || model->n_tensors < 0 ||
        model->n_tensors > MR_MAX_MODEL_TENSORS) {
        return mr_fail(err, MR_BAD_INPUT,
                       "%s claims %" PRId64 " parts and %" PRId64 " tensors; the limits are %d and %d", path,
                       model->count, model->n_tensors, MR_MAX_MODEL_PARTS, MR_MAX_MODEL_TENSORS);
    }
    if (mr_gguf_parts_named(path) == model->count) return true;
    return mr_fail(err, MR_BAD_INPUT,
                   "%s is one of %d parts of a model, but is not named so: put them in one folder, as "
                   "NAME-00001-of-%05d.gguf and so on",
                   path, (int)model->count, (int)model->count);
}

static bool check_part(const mr_gguf *part, int number, const split *model, mr_error *err) {
    split keys;
    if (!read_split(part, &keys, err)) return false;
    if (keys.number == number && keys.count == model->count && keys.n_tensors == model->n_tensors)
        return true;
    return mr_fail(err, MR_BAD_INPUT,
                   "%s is not part %d of this model, whatever its name says: fetch it again",
                   part->parts->path, number + 1);
}

static mr_gguf *open_numbered(const char *any_path, int number, const split *model, mr_error *err) {
    char *path = mr_gguf_part_name(any_path, number);
    mr_gguf *part = NULL;
    if (mr_file_exists(path)) {
        part = mr_gguf_open_part(path, err);
    } else {
        mr_error_set(err, MR_BAD_INPUT, "%s is missing: the model has %d parts, which belong in one folder",
                     path, (int)model->count);
    }
    free(path);
    if (part && check_part(part, number, model, err)) return part;
    mr_gguf_close(part);
    return NULL;
}

/* Takes the part's file and tensors, and closes the rest of it. */
static void absorb(mr_gguf *whole, mr_gguf *part) {
    whole->tensors =
        mr_realloc(whole->tensors, whole->n_tensors + part->n_tensors + 1, sizeof *whole->tensors);
    for (size_t i = 0; i < part->n_tensors; i++) {
        part->tensors[i].part = whole->n_parts;
        whole->tensors[whole->n_tensors++] = part->tensors[i];
    }
    whole->parts = mr_realloc(whole->parts, (size_t)whole->n_parts + 1, sizeof *whole->parts);
    whole->parts[whole->n_parts++] = part->parts[0];
    part->n_tensors = 0;
    part->n_parts = 0;
    mr_gguf_close(part);
}

static bool add_other_parts(mr_gguf *whole, const char *path, const split *model, mr_error *err) {
    while (whole->n_parts < model->count && whole->n_tensors <= (size_t)model->n_tensors) {
        mr_gguf *part = open_numbered(path, whole->n_parts, model, err);
        if (!part) return false;
        absorb(whole, part);
    }
    if (whole->n_tensors != (size_t)model->n_tensors) {
        return mr_fail(
            err, MR_BAD_INPUT,
            "%s: the parts do not hold the model's %d tensors: they come from different splits of it", path,
            (int)model->n_tensors);
    }
    whole->index = mr_realloc(whole->index, whole->n_tensors + 1, sizeof *whole->index);
    for (size_t i = 0; i < whole->n_tensors; i++)
        whole->index[i] = (mr_gguf_entry){whole->tensors[i].name, &whole->tensors[i]};
    return mr_names_sort(whole->index, whole->n_tensors, sizeof *whole->index, "tensors", err) ||
           mr_fail_in(err, "%s", path);
}

mr_gguf *mr_gguf_open(const char *path, mr_error *err) {
    mr_gguf *gguf = mr_gguf_open_part(path, err);
    split model = {0};
    bool ok = gguf && read_split(gguf, &model, err);
    if (ok && model.count <= 1) return gguf; /* a merged model says 0 */
    mr_gguf_close(gguf);
    gguf = ok && check_model(path, &model, err) ? open_numbered(path, 0, &model, err) : NULL;
    if (gguf && add_other_parts(gguf, path, &model, err)) return gguf;
    mr_gguf_close(gguf);
    return NULL;
}
