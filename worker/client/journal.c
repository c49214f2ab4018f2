#include "worker/client/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"

#define MAGIC "millrace-resume "
#define VERSION "1 "

enum { CHECK_BYTES = 17, HASHED_BYTES = 1 << 20 };

struct mr_journal {
    const mr_output *output;
    char *path; /* NULL if there is none */
    char *answerer;
    int fd;
    mr_buf waiting;
    mr_feed_mark fed;

    mr_journal_past past;
    int64_t sound_bytes; /* up to the first line that is torn */
    uint64_t output_hash;
    /* The rows below end_row that have no result, in order. They were in flight, so they are few. */
    int64_t end_row, *holes;
    size_t n_holes, capacity;
};

/* ---- Lines ---- */

typedef struct {
    FILE *file;
    char *line;
    size_t capacity;
    mr_str rest; /* of the line, without its end */
    int64_t n_read;
} reader;

static bool read_line(reader *r) {
    char *line = r->line;
    size_t capacity = r->capacity;
    ssize_t size = getline(&line, &capacity, r->file);
    r->line = line;
    r->capacity = capacity;
    if (size <= 0 || r->line[size - 1] != '\n') return false;
    r->line[size - 1] = '\0';
    r->rest = (mr_str){r->line, (size_t)size - 1};
    r->n_read += size;
    return true;
}

static void skip(reader *r, size_t size) {
    r->rest = (mr_str){r->rest.data + size, r->rest.size - size};
}

static bool take(reader *r, const char *word) {
    if (!mr_starts_with(r->rest, word)) return false;
    skip(r, strlen(word));
    return true;
}

static uint64_t take_number(reader *r) {
    char *end = NULL;
    uint64_t number = strtoull(r->rest.data, &end, 16);
    skip(r, (size_t)(end - r->rest.data) + (*end == ' '));
    return number;
}

static bool read_entry(reader *r) {
    if (!read_line(r)) return false;
    uint64_t check = take_number(r);
    return check == mr_hash(0, r->rest.data, r->rest.size);
}

static mr_journal_result take_result(reader *r) {
    mr_journal_result result = {.row = (int64_t)take_number(r)};
    result.failed = take_number(r) != 0;
    result.line = r->rest;
    return result;
}

/* Fails if the reading stopped at anything but the end or a torn line. */
static bool close_reader(reader *r, const char *path, mr_error *err) {
    bool ok = !ferror(r->file) || mr_file_fail(err, "read", path);
    (void)fclose(r->file);
    free(r->line);
    return ok;
}

MR_PRINTF(3) static void add_entry(mr_buf *out, mr_str tail, const char *format, ...) {
    size_t start = out->size;
    (void)mr_buf_extend(out, CHECK_BYTES);
    va_list args;
    va_start(args, format);
    mr_buf_vprintf(out, format, args);
    va_end(args);
    mr_buf_add_str(out, tail);
    char *check = out->data + start;
    (void)snprintf(check, CHECK_BYTES, "%016" PRIx64,
                   mr_hash(0, check + CHECK_BYTES, out->size - start - CHECK_BYTES));
    check[CHECK_BYTES - 1] = ' ';
    mr_buf_add_byte(out, '\n');
}

/* ---- The past ---- */

static int compare_rows(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static int64_t *find_hole(const mr_journal *journal, int64_t row) {
    return journal->n_holes ? bsearch(&row, journal->holes, journal->n_holes, sizeof row, compare_rows)
                            : NULL;
}

bool mr_journal_has_row(const mr_journal *journal, int64_t row) {
    return journal->past.is_done || (row < journal->end_row && !find_hole(journal, row));
}

static bool note_result(mr_journal *journal, mr_journal_result result) {
    int64_t row = result.row, *hole = find_hole(journal, row);
    bool is_sound = row < journal->past.fed.rows &&
                    row - journal->end_row + (int64_t)journal->n_holes <= MR_MAX_RESUMED_GAP_ROWS;
    if (!is_sound || mr_journal_has_row(journal, row)) return false;
    if (hole) memmove(hole, hole + 1, (size_t)(journal->holes + --journal->n_holes - hole) * sizeof *hole);
    for (; journal->end_row <= row; journal->end_row++) {
        journal->holes = mr_grow(journal->holes, &journal->capacity, journal->n_holes + 1, sizeof *hole);
        if (journal->end_row < row) journal->holes[journal->n_holes++] = journal->end_row;
    }
    journal->past.n_results++;
    journal->past.n_failed += result.failed;
    return true;
}

static bool note_entry(mr_journal *journal, reader *r) {
    mr_journal_past *past = &journal->past;
    if (take(r, "result ")) return note_result(journal, take_result(r));
    if (take(r, "fed ")) {
        past->fed.rows = (int64_t)(take_number(r) & INT64_MAX);
        past->fed.hash = take_number(r);
        past->fed.is_last = take_number(r) != 0;
        return true;
    }
    if (!take(r, "done ")) return false;
    past->n_results = past->fed.rows;
    past->n_failed = (int64_t)take_number(r);
    journal->output_hash = take_number(r);
    return past->is_done = true;
}

static bool read_past(mr_journal *journal, mr_error *err) {
    reader r = {.file = fopen(journal->path, "rbe")};
    if (!r.file) return errno == ENOENT || errno == ENAMETOOLONG || mr_file_fail(err, "read", journal->path);
    bool has_header = read_line(&r) && take(&r, MAGIC), is_newer = has_header && !take(&r, VERSION);
    if (has_header && !is_newer) {
        journal->past.answerer = journal->answerer = mr_strdup(r.rest.data);
        do {
            journal->sound_bytes = r.n_read;
        } while (read_entry(&r) && note_entry(journal, &r));
    }
    return close_reader(&r, journal->path, err) &&
           (!is_newer || mr_journal_refuse(journal, "by a newer release of millrace", err));
}

static bool hash_output(const mr_journal *journal, uint64_t *hash, mr_error *err) {
    const char *path = mr_output_real_path(journal->output);
    uint64_t size = 0;
    int fd = mr_file_open(path, &size, err);
    if (fd < 0) return false;
    char *block = mr_alloc(HASHED_BYTES, 1);
    bool ok = true;
    *hash = size;
    for (uint64_t at = 0; ok && at < size; at += HASHED_BYTES) {
        size_t count = MR_MIN(size - at, HASHED_BYTES);
        if ((ok = mr_file_read_at(fd, path, at, count, block, err))) *hash = mr_hash(*hash, block, count);
    }
    free(block);
    close(fd);
    return ok;
}

static void forget_past(mr_journal *journal) {
    journal->past = (mr_journal_past){0};
    journal->end_row = 0;
    journal->n_holes = 0;
}

static bool recall(mr_journal *journal, mr_error *err) {
    uint64_t hash = 0;
    const mr_journal_past *past = &journal->past;
    if (!read_past(journal, err) || (past->is_done && !hash_output(journal, &hash, err))) return false;
    if (past->is_done && hash != journal->output_hash)
        return mr_journal_refuse(journal, "in full and has been changed since", err);
    bool is_of_workers = mr_starts_with(mr_str_of(past->answerer), MR_JOURNAL_BATCH_PREFIX);
    if (past->n_results == 0 && !is_of_workers) forget_past(journal);
    return true;
}

mr_journal *mr_journal_open(const mr_output *output, bool overwrites, mr_error *err) {
    mr_journal *journal = mr_alloc(1, sizeof *journal);
    *journal = (mr_journal){.output = output, .fd = -1};
    const char *path = mr_output_real_path(output);
    if (!path) return journal;
    const char *name = strrchr(path, '/') + 1;
    journal->path = mr_sprintf("%.*s.%s.resume", (int)(name - path), path, name);
    /* At once, since the next run will find the output there. */
    if (mr_output_is_new(output)) mr_journal_remove(journal);
    if (overwrites || mr_output_is_new(output) || recall(journal, err)) return journal;
    mr_journal_close(journal);
    return NULL;
}

void mr_journal_close(mr_journal *journal) {
    if (!journal) return;
    if (journal->fd >= 0) close(journal->fd);
    mr_buf_free(&journal->waiting);
    free(journal->holes);
    free(journal->answerer);
    free(journal->path);
    free(journal);
}

const mr_journal_past *mr_journal_get_past(const mr_journal *journal) {
    return &journal->past;
}

bool mr_journal_refuse(const mr_journal *journal, const char *reason, mr_error *err) {
    return mr_fail(
        err, MR_BAD_INPUT,
        "cannot resume %s, which was written %s: give --overwrite to replace it, or name another output",
        mr_output_name(journal->output), reason);
}

bool mr_journal_replay(mr_journal *journal,
                       bool (*visit)(void *context, const mr_journal_result *result, mr_error *err),
                       void *context, mr_error *err) {
    if (journal->past.n_results == 0) return true;
    reader r = {.file = fopen(journal->path, "rbe")};
    if (!r.file) return mr_file_fail(err, "read", journal->path);
    int64_t count = 0;
    bool ok = true;
    for (bool has_header = read_line(&r);
         has_header && ok && count < journal->past.n_results && read_entry(&r);) {
        if (!take(&r, "result ")) continue;
        mr_journal_result result = take_result(&r);
        ok = visit(context, &result, err);
        count++;
    }
    return close_reader(&r, journal->path, err) && ok &&
           (count == journal->past.n_results ||
            mr_fail(err, MR_SYSTEM, "%s was changed while it was being read", journal->path));
}

/* ---- This run ---- */

static void add_header(mr_journal *journal) {
    mr_buf_printf(&journal->waiting, MAGIC VERSION "%s\n", journal->answerer);
}

bool mr_journal_begin(mr_journal *journal, const char *answerer, mr_error *err) {
    if (!journal->path) return true;
    bool resumes = mr_str_is(mr_str_of(journal->past.answerer), answerer);
    bool had_one = mr_file_exists(journal->path);
    journal->fd = open(journal->path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC,
                       mr_output_mode(journal->output));
    if (journal->fd < 0 && !had_one) {
        mr_log(MR_LOG_WARNING, "this run cannot be resumed: cannot write %s: %s", journal->path,
               strerror(errno));
        return true;
    }
    if (journal->fd < 0 || ftruncate(journal->fd, resumes ? journal->sound_bytes : 0) != 0)
        return mr_file_fail(err, "write", journal->path);
    journal->fed = journal->past.fed;
    if (resumes) return true;
    char *copy = mr_strdup(answerer);
    forget_past(journal);
    free(journal->answerer);
    journal->answerer = copy;
    add_header(journal);
    return mr_journal_flush(journal, err);
}

void mr_journal_add_mark(mr_journal *journal, mr_feed_mark fed) {
    journal->fed = fed;
    add_entry(&journal->waiting, (mr_str){0}, "fed %" PRIx64 " %" PRIx64 " %d", (uint64_t)fed.rows, fed.hash,
              fed.is_last);
}

void mr_journal_add_result(mr_journal *journal, const mr_journal_result *result) {
    if (journal->fd < 0) return;
    add_entry(&journal->waiting, result->line, "result %" PRIx64 " %d ", (uint64_t)result->row,
              result->failed);
}

bool mr_journal_flush(mr_journal *journal, mr_error *err) {
    mr_buf *waiting = &journal->waiting;
    bool ok =
        journal->fd < 0 || mr_file_write_all(journal->fd, journal->path, waiting->data, waiting->size, err);
    mr_buf_truncate(waiting, 0);
    return ok;
}

bool mr_journal_finish(mr_journal *journal, int64_t n_failed, mr_error *err) {
    uint64_t hash = 0;
    if (journal->fd < 0) return true;
    if (!hash_output(journal, &hash, err)) return false;
    mr_buf_truncate(&journal->waiting, 0);
    add_header(journal);
    mr_journal_add_mark(journal, journal->fed);
    add_entry(&journal->waiting, (mr_str){0}, "done %" PRIx64 " %" PRIx64, (uint64_t)n_failed, hash);
    return mr_file_write(journal->path, mr_buf_str(&journal->waiting), err);
}

void mr_journal_remove(mr_journal *journal) {
    if (journal->path) (void)unlink(journal->path);
}
