#include "worker/client/output.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

#define FLUSH_BYTES 65536

struct mr_output {
    int fd;
    char *path;
    bool is_stdout, is_regular, is_terminal;
    bool has_old_content, lost_reader;
    mr_buf waiting;
};

static bool examine(mr_output *output, int input_fd, mr_error *err) {
    struct stat own, input;
    if (output->fd < 0 || fstat(output->fd, &own) != 0) return mr_file_fail(err, "write", output->path);
    output->is_regular = S_ISREG(own.st_mode);
    output->is_terminal = isatty(output->fd);
    output->has_old_content = output->is_regular && !output->is_stdout;
    if (output->is_regular && input_fd >= 0 && fstat(input_fd, &input) == 0 && own.st_dev == input.st_dev &&
        own.st_ino == input.st_ino) {
        return mr_fail(err, MR_BAD_USAGE, "%s is also the input: write the results to another file",
                       output->path);
    }
    return true;
}

mr_output *mr_output_open(const char *path, int input_fd, mr_error *err) {
    mr_output *output = mr_alloc(1, sizeof *output);
    output->is_stdout = !path || strcmp(path, "-") == 0;
    output->path = mr_strdup(output->is_stdout ? "standard output" : path);
    output->fd = output->is_stdout ? STDOUT_FILENO : open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (examine(output, input_fd, err)) return output;
    mr_output_close(output);
    return NULL;
}

void mr_output_close(mr_output *output) {
    if (!output) return;
    if (!output->is_stdout && output->fd >= 0) close(output->fd);
    mr_buf_free(&output->waiting);
    free(output->path);
    free(output);
}

static bool drop_old_content(mr_output *output, mr_error *err) {
    if (output->has_old_content && ftruncate(output->fd, 0) != 0)
        return mr_file_fail(err, "write", output->path);
    output->has_old_content = false;
    return true;
}

bool mr_output_flush(mr_output *output, mr_error *err) {
    if (output->waiting.size == 0) return true;
    if (!drop_old_content(output, err)) return false;
    bool ok = mr_file_write_all(output->fd, output->path, output->waiting.data, output->waiting.size, err);
    output->lost_reader = !ok && errno == EPIPE;
    mr_buf_truncate(&output->waiting, 0);
    return ok;
}

bool mr_output_add(mr_output *output, mr_str line, mr_error *err) {
    mr_buf_add_str(&output->waiting, line);
    mr_buf_add_byte(&output->waiting, '\n');
    return output->waiting.size < FLUSH_BYTES || mr_output_flush(output, err);
}

bool mr_output_finish(mr_output *output, mr_error *err) {
    if (!drop_old_content(output, err) || !mr_output_flush(output, err)) return false;
    /* Some file systems report a full disk only now. */
    return !output->is_regular || fsync(output->fd) == 0 || errno == EINVAL ||
           mr_file_fail(err, "write", output->path);
}

bool mr_output_lost_reader(const mr_output *output) {
    return output->lost_reader;
}

bool mr_output_is_terminal(const mr_output *output) {
    return output->is_terminal;
}
