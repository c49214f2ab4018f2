#include "base/alloc.h"
#include "schemas/avro_container.h"
#include "schemas/avro_writer.h"
#include "schemas/json_format.h"
#include "schemas/record.h"
#include "worker/client/output/encoder.h"

enum { BLOCK_BYTES = 1 << 16 };

typedef struct {
    mr_encoder encoder;
    const char *schema;
    mr_avro_writer *writer;
    bool has_begun;
    mr_buf block;
    int64_t count;
} avro_encoder;

static void flush(mr_encoder *encoder, bool is_the_end, mr_buf *out) {
    avro_encoder *self = (avro_encoder *)encoder;
    if (self->count == 0 && !is_the_end) return;
    if (!self->has_begun) mr_avro_write_header(out, self->schema);
    if (self->count > 0) mr_avro_write_block(out, self->count, mr_buf_str(&self->block));
    self->has_begun = true;
    self->count = 0;
    mr_buf_truncate(&self->block, 0);
}

static void add(mr_encoder *encoder, mr_str line, mr_buf *out) {
    avro_encoder *self = (avro_encoder *)encoder;
    mr_error err; /* none: the line was written from the same fields */
    mr_reading reading = {.fields = mr_json_made(json_object()), .max_values = SIZE_MAX, .err = &err};
    mr_json_read_record(&reading, line);
    mr_avro_write_record(self->writer, reading.fields, &self->block);
    json_decref(reading.fields);
    self->count++;
    if (self->block.size >= BLOCK_BYTES) flush(encoder, false, out);
}

static void destroy(mr_encoder *encoder) {
    avro_encoder *self = (avro_encoder *)encoder;
    mr_avro_writer_destroy(self->writer);
    mr_buf_free(&self->block);
    free(self);
}

mr_encoder *mr_avro_encoder_create(mr_error *err) {
    mr_codec *codec = mr_codec_create(MR_FORMAT_AVRO, err);
    const char *schema = codec ? mr_codec_schema(codec, MR_RECORD_RESULT) : NULL;
    mr_avro_writer *writer = schema ? mr_avro_writer_create(schema, err) : NULL;
    mr_codec_destroy(codec);
    if (!writer) return NULL;
    avro_encoder *self = mr_alloc(1, sizeof *self);
    *self = (avro_encoder){{add, flush, destroy}, .schema = schema, .writer = writer};
    return &self->encoder;
}
