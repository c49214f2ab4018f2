#include "rpc/store.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/alloc.h"

enum { NAME_BYTES = 2 * sizeof(mr_digest), SPARE_DISK_BYTES = 256 << 20 };

static char *path_of(const mr_store *store, const mr_digest *digest) {
    mr_buf path = {0};
    mr_buf_printf(&path, "%s/", store->folder);
    for (size_t i = 0; i < sizeof digest->bytes; i++) mr_buf_printf(&path, "%02x", digest->bytes[i]);
    return path.data;
}

static bool are_equal(mr_digest a, const mr_digest *b) {
    return memcmp(a.bytes, b->bytes, sizeof a.bytes) == 0;
}

bool mr_store_has(const mr_store *store, const mr_digest *digest, uint64_t size) {
    char *path = path_of(store, digest);
    mr_error ignored;
    mr_digest found;
    uint64_t found_size = 0;
    const int fd = mr_file_open(path, &found_size, &ignored);
    const bool has = fd >= 0 && found_size == size &&
                     mr_digest_file((mr_file_place){fd, path, 0}, size, &found, &ignored) &&
                     are_equal(found, digest);
    if (has) (void)futimens(fd, NULL); /* its time is that of its last use */
    if (fd >= 0) close(fd);
    free(path);
    return has;
}

typedef struct {
    char *path;
    uint64_t size;
    int64_t used_ns;
} stored_file;

static int compare_uses(const void *a, const void *b) {
    const int64_t left = ((const stored_file *)a)->used_ns, right = ((const stored_file *)b)->used_ns;
    return (left > right) - (left < right);
}

/* The oldest first. What a killed peer left half written is named after a digest too. */
static stored_file *list_files(const mr_store *store, size_t *count) {
    stored_file *files = NULL;
    size_t capacity = 0;
    DIR *folder = opendir(store->folder);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char *path = mr_sprintf("%s/%s", store->folder, entry->d_name);
        struct stat status;
        if (strspn(entry->d_name, "0123456789abcdef") != NAME_BYTES || stat(path, &status) != 0) {
            free(path);
            continue;
        }
        files = mr_grow(files, &capacity, *count + 1, sizeof *files);
        files[(*count)++] = (stored_file){path, (uint64_t)status.st_size,
                                          status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec};
    }
    if (folder) closedir(folder);
    if (files) qsort(files, *count, sizeof *files, compare_uses);
    return files;
}

/* How many bytes must go before `size` more fit. Some file systems state no size. */
static uint64_t excess_bytes(const mr_store *store, uint64_t stored, uint64_t size) {
    struct statvfs disk;
    uint64_t limit = store->max_bytes;
    if (statvfs(store->folder, &disk) == 0 && disk.f_blocks > 0) {
        const uint64_t reach = stored + (uint64_t)disk.f_bavail * disk.f_frsize;
        limit = MR_MIN(limit, reach - MR_MIN(reach, SPARE_DISK_BYTES));
    }
    return stored + size - MR_MIN(stored + size, limit);
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void mr_store_make_room(const mr_store *store, uint64_t size, const mr_digest *kept, size_t n_kept) {
    char **kept_paths = mr_alloc(n_kept, sizeof(char *));
    for (size_t i = 0; i < n_kept; i++) kept_paths[i] = path_of(store, &kept[i]);
    qsort(kept_paths, n_kept, sizeof(char *), compare_paths);
    size_t count = 0;
    stored_file *files = list_files(store, &count);
    uint64_t stored = 0;
    for (size_t i = 0; i < count; i++) stored += files[i].size;
    const uint64_t excess = excess_bytes(store, stored, size);
    for (uint64_t i = 0, freed = 0; i < count; i++) {
        if (freed < excess && !bsearch(&files[i].path, kept_paths, n_kept, sizeof(char *), compare_paths) &&
            unlink(files[i].path) == 0) {
            freed += files[i].size;
        }
        free(files[i].path);
    }
    for (size_t i = 0; i < n_kept; i++) free(kept_paths[i]);
    free(kept_paths);
    free(files);
}

bool mr_store_put(const mr_store *store, const mr_digest *digest, uint64_t size, mr_store_source *source,
                  void *context, mr_error *err) {
    char *path = path_of(store, digest);
    mr_new_file *file = mr_file_make_folders(store->folder, err) ? mr_new_file_create(path, err) : NULL;
    mr_hasher *hasher = mr_hasher_start();
    bool ok = file && mr_new_file_reserve(file, size, err);
    for (mr_str piece = {0}; ok && size > 0; size -= piece.size) {
        ok = source(context, size, &piece, err) && mr_new_file_write(file, piece.data, piece.size, err);
        if (ok) mr_hasher_add(hasher, piece.data, piece.size);
    }
    if (!are_equal(mr_hasher_finish(hasher), digest) && ok)
        ok = mr_fail(err, MR_BAD_INPUT, "a tensor's bytes do not have the digest that came with them");
    ok = ok && mr_new_file_commit(file, err);
    mr_new_file_destroy(file);
    free(path);
    return ok;
}

bool mr_store_read(const mr_store *store, const mr_digest *digest, uint64_t offset, size_t size, void *out,
                   mr_error *err) {
    char *path = path_of(store, digest);
    const int fd = mr_file_open(path, &(uint64_t){0}, err);
    const bool ok = fd >= 0 && mr_file_read_at(fd, path, offset, size, out, err);
    if (fd >= 0) close(fd);
    free(path);
    return ok;
}
