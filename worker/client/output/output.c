#include "worker/client/output/output.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "worker/client/input/kind.h"
#include "worker/client/output/encoder.h"

#define FLUSH_BYTES 65536

struct mr_output {
    int fd;
    char *path, *real_path;
    const char *model;
    mr_encoder *encoder;
    mode_t mode;
    bool takes_openai, is_new, is_stdout, is_regular, is_terminal;
    bool has_old_content, lost_reader;
    mr_buf waiting;
};

static bool choose_format(mr_output *output, mr_error *err) {
    static const char *const others[] = {".parquet", ".xlsx", ".xls", ".gz", ".zst", ".zip"};
    const char *path = output->path;
    for (size_t i = 0; i < MR_COUNT(others); i++) {
        if (mr_has_extension(path, others[i])) {
            return mr_fail(err, MR_BAD_USAGE, "cannot write %s as %s: name it .jsonl, .csv, .tsv or .avro",
                           path, others[i]);
        }
    }
    if (mr_has_extension(path, ".avro")) return (output->encoder = mr_avro_encoder_create(err)) != NULL;
    bool is_csv = mr_has_extension(path, ".csv");
    output->takes_openai = !is_csv && !mr_has_extension(path, ".tsv");
    output->encoder = output->takes_openai ? mr_lines_encoder_create(&output->model)
                                           : mr_csv_encoder_create(is_csv ? ',' : '\t');
    return true;
}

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
    if (!output->has_old_content) return true;
    output->mode = own.st_mode & 0666;
    output->real_path = realpath(output->path, NULL);
    /* A file system with no locks is no reason to stop. */
    return flock(output->fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK ||
           mr_fail(err, MR_BAD_INPUT, "another run is writing %s: wait for it, or name another output",
                   output->path);
}

mr_output *mr_output_open(const char *path, int input_fd, mr_error *err) {
    mr_output *output = mr_alloc(1, sizeof *output);
    output->is_stdout = !path || strcmp(path, "-") == 0;
    output->path = mr_strdup(output->is_stdout ? "standard output" : path);
    output->model = "millrace";
    output->fd = -1;
    if (choose_format(output, err)) {
        output->is_new = !output->is_stdout && !mr_file_exists(output->path);
        output->fd =
            output->is_stdout ? STDOUT_FILENO : open(output->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
        if (examine(output, input_fd, err)) return output;
    }
    mr_output_close(output);
    return NULL;
}

void mr_output_close(mr_output *output) {
    if (!output) return;
    if (!output->is_stdout && output->fd >= 0) close(output->fd);
    if (output->encoder) output->encoder->destroy(output->encoder);
    mr_buf_free(&output->waiting);
    free(output->real_path);
    free(output->path);
    free(output);
}

static bool drop_old_content(mr_output *output, mr_error *err) {
    if (output->has_old_content && ftruncate(output->fd, 0) != 0)
        return mr_file_fail(err, "write", output->path);
    output->has_old_content = false;
    return true;
}

static bool write_waiting(mr_output *output, mr_error *err) {
    if (output->waiting.size == 0) return true;
    if (!drop_old_content(output, err)) return false;
    bool ok = mr_file_write_all(output->fd, output->path, output->waiting.data, output->waiting.size, err);
    output->lost_reader = !ok && errno == EPIPE;
    mr_buf_truncate(&output->waiting, 0);
    return ok;
}

bool mr_output_flush(mr_output *output, mr_error *err) {
    output->encoder->flush(output->encoder, false, &output->waiting);
    return write_waiting(output, err);
}

bool mr_output_add(mr_output *output, mr_str line, mr_error *err) {
    output->encoder->add(output->encoder, line, &output->waiting);
    return output->waiting.size < FLUSH_BYTES || write_waiting(output, err);
}

bool mr_output_finish(mr_output *output, mr_error *err) {
    output->encoder->flush(output->encoder, true, &output->waiting);
    if (!drop_old_content(output, err) || !write_waiting(output, err)) return false;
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

bool mr_output_takes_openai(const mr_output *output) {
    return output->takes_openai;
}

void mr_output_set_model(mr_output *output, const char *model) {
    output->model = model;
}

const char *mr_output_name(const mr_output *output) {
    return output->path;
}

const char *mr_output_real_path(const mr_output *output) {
    return output->real_path;
}

mode_t mr_output_mode(const mr_output *output) {
    return output->mode;
}

bool mr_output_is_new(const mr_output *output) {
    return output->is_new;
}
