/* Turns results, each a line of JSON, into the bytes of a file of one format. */
#pragma once

#include "schemas/openai.h"

typedef struct mr_encoder mr_encoder;

/* Each appends to `out`, and may hold results back. */
struct mr_encoder {
    void (*add)(mr_encoder *self, mr_str line, mr_buf *out);
    /* Gives up what it can without harm to the file, or with `is_the_end`, all. */
    void (*flush)(mr_encoder *self, bool is_the_end, mr_buf *out);
    void (*destroy)(mr_encoder *self);
};

/* One line for each result, as it is. But results that have mr_openai_label before them become one Batch API
 * output line for each request, which says that `*model` answered. A request with a part missing is left out.
 */
mr_encoder *mr_lines_encoder_create(const char *const *model);
void mr_openai_label(mr_buf *line, const mr_openai_part *part, int64_t row, int64_t created_unix_s);

/* A header, and a row for each result. No cell can run as a formula. The columns are those of the results up
 * to the first that has an answer, and the last column, "extra", is a JSON object of what later ones have
 * besides. */
mr_encoder *mr_csv_encoder_create(char separator);

/* A container file of result.avsc. */
mr_encoder *mr_avro_encoder_create(mr_error *err);
