#include "worker/client/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/utf8.h"

#define BLOCK_BYTES 65536
#define KEPT_BYTES                                                                                           \
    ((size_t)MR_MAX_JOB_BYTES + 4) /* of one line: a byte-order mark, a job and a byte too many */

struct mr_lines {
    int fd;
    bool is_stdin;
    char *path;
    bool at_end, after_cr;
    int64_t number;
    mr_buf text; /* the line so far */
    int64_t size;
    mr_line first[2]; /* read to tell the kind of file, and owned */
    int n_first, n_first_given;
    size_t block_at, block_size;
    char block[BLOCK_BYTES];
};

static mr_lines_result fill(mr_lines *lines, int timeout_ms, mr_error *err) {
    struct pollfd watched = {.fd = lines->fd, .events = POLLIN};
    if (poll(&watched, 1, timeout_ms) == 0) return MR_LINES_NOT_YET;
    ssize_t got = read(lines->fd, lines->block, sizeof lines->block);
    if (got < 0 && errno != EINTR && errno != EAGAIN) {
        mr_file_fail(err, "read", lines->path);
        return MR_LINES_FAILED;
    }
    lines->block_at = 0;
    lines->block_size = (size_t)MR_MAX(got, 0);
    lines->at_end = got == 0;
    return MR_LINES_LINE;
}

/* Moves bytes from the block to the line. True if they end it. */
static bool scan(mr_lines *lines) {
    const char *start = lines->block + lines->block_at, *end = lines->block + lines->block_size;
    if (lines->after_cr && *start == '\n') start++;
    const char *at = start;
    while (at < end && *at != '\n' && *at != '\r') at++;
    mr_buf_add(&lines->text, start, MR_MIN((size_t)(at - start), KEPT_BYTES - lines->text.size));
    lines->size += at - start;
    lines->after_cr = at < end && *at == '\r';
    lines->block_at = (size_t)(at - lines->block) + (at < end);
    return at < end;
}

static bool starts_with(mr_str text, const char *start) {
    return text.size >= strlen(start) && memcmp(text.data, start, strlen(start)) == 0;
}

static bool is_one_of(char byte, const char *bytes) {
    return byte != '\0' && strchr(bytes, byte);
}

static mr_line end_line(mr_lines *lines) {
    mr_str text = mr_buf_str(&lines->text);
    bool is_whole = (size_t)lines->size == text.size;
    text = mr_utf8_skip_bom(text); /* files that were joined have one at the start of each */
    while (text.size > 0 && is_one_of(text.data[0], " \t")) text = (mr_str){text.data + 1, text.size - 1};
    while (text.size > 0 && is_one_of(text.data[text.size - 1], " \t")) text.size--;
    mr_line line = {.number = ++lines->number,
                    .size = is_whole ? (int64_t)text.size : lines->size,
                    .text = {text.data, MR_MIN(text.size, MR_MAX_JOB_BYTES)}};
    lines->size = 0;
    return line;
}

static mr_lines_result read_line(mr_lines *lines, int timeout_ms, mr_line *line, mr_error *err) {
    for (;;) {
        if (lines->size == 0) lines->text.size = 0;
        if (lines->block_at == lines->block_size && !lines->at_end) {
            mr_lines_result result = fill(lines, timeout_ms, err);
            if (result != MR_LINES_LINE) return result;
        } else if (lines->at_end && lines->size == 0) {
            return MR_LINES_END;
        } else if (lines->at_end || scan(lines)) {
            *line = end_line(lines);
            if (line->size > 0) return MR_LINES_LINE;
        }
    }
}

mr_lines_result mr_lines_next(mr_lines *lines, int timeout_ms, mr_line *line, mr_error *err) {
    if (lines->n_first_given == lines->n_first) return read_line(lines, timeout_ms, line, err);
    *line = lines->first[lines->n_first_given++];
    return MR_LINES_LINE;
}

/* ---- Telling the kind of file ---- */

static bool ends_with_one_of(mr_str text, const char *bytes) {
    return text.size > 0 && is_one_of(text.data[text.size - 1], bytes);
}

static bool is_object(const mr_line *line) {
    mr_str text = line->text;
    bool was_cut = line->size > (int64_t)text.size;
    return starts_with(text, "{") && (was_cut || ends_with_one_of(text, "}")) &&
           !memchr(text.data, 0, text.size);
}

/* NULL if the file may be JSON Lines whose first line is broken, which is only that job's error. */
static const char *other_kind(const mr_line *lines, int count) {
    mr_str first = lines[0].text, second = count > 1 ? lines[1].text : MR_STR("");
    bool has_nul = memchr(first.data, 0, MR_MIN(first.size, 2)) != NULL;
    bool goes_on_well = count > 1 && is_object(&lines[1]);
    if (starts_with(first, "\x1F\x8B") || starts_with(first, "\x28\xB5\x2F\xFD")) {
        return "is compressed: unpack it, or pipe it in and name the input -";
    }
    if (starts_with(first, "\xFF\xFE") || starts_with(first, "\xFE\xFF") || (has_nul && !goes_on_well)) {
        return "is UTF-16 or UTF-32: save it as UTF-8";
    }
    if (starts_with(first, "[") && !(ends_with_one_of(first, "]") && goes_on_well)) {
        return "is a JSON array: put one job on each line, as `jq -c '.[]'` does";
    }
    if (starts_with(first, "{")) {
        bool is_spread = count > 1 && (!starts_with(second, "{") || ends_with_one_of(first, "["));
        return is_spread ? "is JSON spread over several lines: put one job on each, as `jq -c .` does" : NULL;
    }
    if (goes_on_well) return NULL;
    return strpbrk(first.data, ",;\t")
               ? "looks like CSV or plain text: give JSON Lines, with one job such as "
                 "{\"prompt\": \"...\"} on each line"
               : "is not JSON Lines: put one job such as {\"prompt\": \"...\"} on each line";
}

static bool check_kind(mr_lines *lines, mr_error *err) {
    while (lines->n_first < 2) {
        mr_line line;
        mr_lines_result result = read_line(lines, -1, &line, err);
        if (result == MR_LINES_FAILED) return false;
        if (result != MR_LINES_LINE) break;
        line.text = mr_str_copy(line.text);
        lines->first[lines->n_first++] = line;
        if (is_object(&lines->first[0])) return true;
    }
    const char *kind = lines->n_first > 0 ? other_kind(lines->first, lines->n_first) : NULL;
    return !kind || mr_fail(err, MR_BAD_INPUT, "%s %s", lines->path, kind);
}

mr_lines *mr_lines_open(const char *path, mr_error *err) {
    mr_lines *lines = mr_alloc(1, sizeof *lines);
    lines->is_stdin = strcmp(path, "-") == 0;
    lines->path = mr_strdup(lines->is_stdin ? "standard input" : path);
    lines->fd = lines->is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (lines->fd >= 0 ? check_kind(lines, err) : mr_file_fail(err, "open", path)) return lines;
    mr_lines_close(lines);
    return NULL;
}

void mr_lines_close(mr_lines *lines) {
    if (!lines) return;
    if (!lines->is_stdin && lines->fd >= 0) close(lines->fd);
    for (int i = 0; i < lines->n_first; i++) mr_str_free(&lines->first[i].text);
    mr_buf_free(&lines->text);
    free(lines->path);
    free(lines);
}

int mr_lines_fd(const mr_lines *lines) {
    return lines->fd;
}

static bool is_regular(const mr_lines *lines, struct stat *status) {
    return !lines->is_stdin && fstat(lines->fd, status) == 0 && S_ISREG(status->st_mode);
}

uint64_t mr_lines_identity(const mr_lines *lines) {
    struct stat status;
    char *path = is_regular(lines, &status) ? realpath(lines->path, NULL) : NULL;
    if (!path) return 0;
    const int64_t facts[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    uint64_t identity = mr_hash(mr_hash(0, facts, sizeof facts), path, strlen(path));
    free(path);
    return identity;
}

int64_t mr_lines_count(const mr_lines *lines) {
    struct stat status;
    if (!is_regular(lines, &status)) return 0;
    mr_error err;
    mr_line line;
    int64_t count = 0;
    mr_lines *again = mr_lines_open(lines->path, &err);
    while (again && mr_lines_next(again, -1, &line, &err) == MR_LINES_LINE) count++;
    mr_lines_close(again);
    return count;
}
