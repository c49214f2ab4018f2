/* A label is "<mark><row> <created> <part><mark>". No JSON has that byte. */
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "worker/client/output/encoder.h"

#define MARK '\x1E'

typedef struct {
    mr_encoder encoder;
    const char *const *model;
    mr_str results[MR_MAX_OPENAI_INPUTS]; /* of the request so far; owned */
    int n_results;
    int64_t first_row;
} lines_encoder;

void mr_openai_label(mr_buf *line, const mr_openai_part *part, int64_t row, int64_t created_unix_s) {
    mr_buf_printf(line, "%c%" PRId64 " %" PRId64 " ", MARK, row, created_unix_s);
    mr_openai_part_print(line, part);
    mr_buf_add_byte(line, MARK);
}

static void drop_results(lines_encoder *self) {
    while (self->n_results > 0) mr_str_free(&self->results[--self->n_results]);
}

static void add_part(lines_encoder *self, mr_str label, mr_str result, mr_buf *out) {
    char *rest = NULL;
    int64_t row = strtoll(label.data, &rest, 10), created = strtoll(rest, &rest, 10);
    rest += *rest == ' ';
    mr_openai_part part = mr_openai_part_parse((mr_str){rest, label.size - (size_t)(rest - label.data)});
    if (row - part.index != self->first_row) drop_results(self);
    self->first_row = row - part.index;
    if (part.index != self->n_results) return;
    self->results[self->n_results++] = mr_str_copy(result);
    if (self->n_results < part.count) return;
    mr_openai_write_batch_line(&(mr_openai_response){part.shape, self->results, (size_t)self->n_results,
                                                     *self->model, (uint64_t)self->first_row, created},
                               out);
    mr_buf_add_byte(out, '\n');
    drop_results(self);
}

static void add(mr_encoder *encoder, mr_str line, mr_buf *out) {
    const char *end =
        line.size > 0 && line.data[0] == MARK ? memchr(line.data + 1, MARK, line.size - 1) : NULL;
    if (end) {
        size_t size = (size_t)(end - line.data) + 1;
        add_part((lines_encoder *)encoder, (mr_str){line.data + 1, size - 2},
                 (mr_str){end + 1, line.size - size}, out);
    } else {
        mr_buf_add_str(out, line);
        mr_buf_add_byte(out, '\n');
    }
}

static void flush(mr_encoder *encoder, bool is_the_end, mr_buf *out) {
    (void)out;
    if (is_the_end) drop_results((lines_encoder *)encoder);
}

static void destroy(mr_encoder *encoder) {
    drop_results((lines_encoder *)encoder);
    free(encoder);
}

mr_encoder *mr_lines_encoder_create(const char *const *model) {
    lines_encoder *self = mr_alloc(1, sizeof *self);
    self->encoder = (mr_encoder){add, flush, destroy};
    self->model = model;
    return &self->encoder;
}
