#include "worker/client/duplicates.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/hash.h"
#include "worker/client/temporary.h"

enum { N_SPILLS = 16 };

typedef struct {
    uint64_t hash;
    int64_t end; /* of the id's label in the file of ids; 0 in a slot that is free */
} entry;

/* Follows each id in their file. */
typedef struct {
    int64_t size, place;
} label;

struct mr_duplicates {
    mr_duplicate_visitor *visit;
    void *context;
    char *where;
    FILE *ids;
    int64_t ids_bytes;
    entry *slots; /* twice the capacity */
    size_t capacity, count;
    FILE *spills[N_SPILLS];
    mr_buf texts[2];
};

static FILE *open_file(mr_error *err) {
    int fd = mr_temporary_open(err);
    FILE *file = fd >= 0 ? fdopen(fd, "w+") : NULL;
    if (fd >= 0 && !file) mr_out_of_memory();
    return file;
}

static void close_spills(FILE **spills) {
    for (int i = 0; i < N_SPILLS; i++) {
        if (spills[i]) (void)fclose(spills[i]);
    }
}

mr_duplicates *mr_duplicates_create(size_t capacity, mr_duplicate_visitor *visit, void *context,
                                    mr_error *err) {
    FILE *ids = open_file(err);
    if (!ids) return NULL;
    mr_duplicates *self = mr_alloc(1, sizeof *self);
    *self = (mr_duplicates){visit,
                            context,
                            mr_temporary_describe(),
                            ids,
                            .slots = mr_alloc(2 * capacity, sizeof(entry)),
                            .capacity = capacity};
    return self;
}

void mr_duplicates_destroy(mr_duplicates *duplicates) {
    if (!duplicates) return;
    close_spills(duplicates->spills);
    (void)fclose(duplicates->ids);
    for (size_t i = 0; i < MR_COUNT(duplicates->texts); i++) mr_buf_free(&duplicates->texts[i]);
    free(duplicates->slots);
    free(duplicates->where);
    free(duplicates);
}

static bool put(const mr_duplicates *self, FILE *file, const void *bytes, size_t size, mr_error *err) {
    return size == 0 || fwrite(bytes, size, 1, file) == 1 || mr_file_fail(err, "write", self->where);
}

static bool read_id(const mr_duplicates *self, entry e, mr_buf *text, int64_t *place, mr_error *err) {
    label its = {0};
    uint64_t at = (uint64_t)e.end - sizeof its;
    if (fflush(self->ids) != 0) return mr_file_fail(err, "write", self->where);
    if (!mr_file_read_at(fileno(self->ids), self->where, at, sizeof its, &its, err)) return false;
    *place = its.place;
    mr_buf_truncate(text, 0);
    size_t size = (size_t)its.size;
    return mr_file_read_at(fileno(self->ids), self->where, at - size, size, mr_buf_extend(text, size), err);
}

static bool compare(mr_duplicates *self, entry first, entry next, bool *is_same, mr_error *err) {
    int64_t first_place = 0, place = 0;
    if (!read_id(self, first, &self->texts[0], &first_place, err) ||
        !read_id(self, next, &self->texts[1], &place, err))
        return false;
    *is_same = mr_str_equal(mr_buf_str(&self->texts[0]), mr_buf_str(&self->texts[1]));
    if (*is_same) self->visit(self->context, mr_buf_str(&self->texts[1]), place, first_place);
    return true;
}

static bool take(mr_duplicates *self, entry next, int depth, mr_error *err) {
    size_t n_slots = 2 * self->capacity, at = next.hash % n_slots;
    for (; self->slots[at].end; at = (at + 1) % n_slots) {
        bool is_same = false;
        if (self->slots[at].hash == next.hash && !compare(self, self->slots[at], next, &is_same, err))
            return false;
        if (is_same) return true;
    }
    if (self->count < self->capacity) {
        self->slots[at] = next;
        self->count++;
        return true;
    }
    FILE **spill = &self->spills[mr_hash_mix(next.hash, (uint64_t)depth) % N_SPILLS];
    return (*spill || (*spill = open_file(err))) && put(self, *spill, &next, sizeof next, err);
}

bool mr_duplicates_add(mr_duplicates *duplicates, mr_str id, int64_t place, mr_error *err) {
    label its = {(int64_t)id.size, place};
    duplicates->ids_bytes += (int64_t)(id.size + sizeof its);
    return put(duplicates, duplicates->ids, id.data, id.size, err) &&
           put(duplicates, duplicates->ids, &its, sizeof its, err) &&
           take(duplicates, (entry){mr_hash(0, id.data, id.size), duplicates->ids_bytes}, 0, err);
}

static bool take_file(mr_duplicates *self, FILE *file, int depth, mr_error *err) {
    memset(self->slots, 0, 2 * self->capacity * sizeof *self->slots);
    self->count = 0;
    if (fseek(file, 0, SEEK_SET) != 0) return mr_file_fail(err, "write", self->where);
    for (entry next; fread(&next, sizeof next, 1, file) == 1;) {
        if (!take(self, next, depth, err)) return false;
    }
    return !ferror(file) || mr_file_fail(err, "read", self->where);
}

static bool take_spills(mr_duplicates *self, int depth, mr_error *err) {
    FILE *files[N_SPILLS];
    for (int i = 0; i < N_SPILLS; i++) {
        files[i] = self->spills[i];
        self->spills[i] = NULL;
    }
    bool ok = true;
    for (int i = 0; ok && i < N_SPILLS; i++)
        ok = !files[i] || (take_file(self, files[i], depth, err) && take_spills(self, depth + 1, err));
    close_spills(files);
    return ok;
}

bool mr_duplicates_finish(mr_duplicates *duplicates, mr_error *err) {
    return take_spills(duplicates, 1, err);
}
