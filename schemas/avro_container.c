#include "schemas/avro_container.h"

#include <endian.h>
#include <snappy-c.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/alloc.h"

enum {
    RAW_DEFLATE = -MAX_WBITS,
    MEMORY_LEVEL = 8,
    STEP_BYTES = 1 << 16,
    MOST_HEADER_BYTES = 2 * MR_MAX_SCHEMA_BYTES
};

/* Random once, and fixed so that the same results make the same file. Text cannot spell it: it is not UTF-8.
 */
static const char own_marker[MR_AVRO_MARKER_BYTES + 1] =
    "\x9D\x41\xF7\x0B\xC0\x5E\x83\x2A\xFE\x17\x6C\xB9\x34\xE8\x95\xD2";

/* ---- Reading: once `outcome` is not MR_AVRO_WHOLE, all that is taken is zero or empty ---- */

typedef struct {
    mr_str rest;
    mr_avro_outcome outcome;
} reader;

static mr_str take(reader *r, size_t size) {
    if (r->outcome == MR_AVRO_WHOLE && size > r->rest.size) r->outcome = MR_AVRO_UNFINISHED;
    if (r->outcome != MR_AVRO_WHOLE) return MR_STR("");
    mr_str taken = {r->rest.data, size};
    r->rest = (mr_str){r->rest.data + size, r->rest.size - size};
    return taken;
}

static int64_t take_long(reader *r, int64_t low, int64_t high) {
    uint64_t bits = 0, byte = 0x80;
    for (unsigned shift = 0; byte >= 0x80 && shift < 63; shift += 7) {
        byte = (unsigned char)take(r, 1).data[0];
        bits |= (byte & 0x7F) << shift;
    }
    int64_t value = (int64_t)((bits >> 1) ^ (0 - (bits & 1)));
    if (r->outcome == MR_AVRO_WHOLE && (byte >= 0x80 || value < low || value > high))
        r->outcome = MR_AVRO_BROKEN;
    return r->outcome == MR_AVRO_WHOLE ? value : 0;
}

static mr_str take_sized(reader *r, int64_t most) {
    return take(r, (size_t)take_long(r, 0, most));
}

static void take_settings(reader *r, mr_str *schema, mr_str *codec) {
    for (int64_t count = 0; (count = take_long(r, -MOST_HEADER_BYTES, MOST_HEADER_BYTES)) != 0;) {
        if (count < 0) (void)take_long(r, 0, MOST_HEADER_BYTES);
        for (count = llabs(count); count > 0 && r->outcome == MR_AVRO_WHOLE; count--) {
            mr_str key = take_sized(r, MOST_HEADER_BYTES), value = take_sized(r, MOST_HEADER_BYTES);
            if (mr_str_is(key, "avro.schema")) *schema = value;
            if (mr_str_is(key, "avro.codec")) *codec = value;
        }
    }
}

static bool choose_codec(mr_avro_container *container, mr_str name, mr_error *err) {
    container->codec = mr_str_is(name, "deflate")  ? MR_AVRO_DEFLATE
                       : mr_str_is(name, "snappy") ? MR_AVRO_SNAPPY
                                                   : MR_AVRO_PLAIN;
    return container->codec != MR_AVRO_PLAIN || mr_str_is(name, "null") ||
           mr_fail(err, MR_BAD_INPUT, "its Avro codec is %.*s: write it with snappy, deflate or none",
                   (int)MR_MIN(name.size, 32), name.data);
}

mr_avro_outcome mr_avro_read_header(mr_avro_container *container, mr_str bytes, size_t *size, mr_error *err) {
    reader r = {.rest = bytes};
    mr_str schema = {0}, codec = MR_STR("null");
    (void)take(&r, strlen(MR_AVRO_MAGIC));
    take_settings(&r, &schema, &codec);
    mr_str marker = take(&r, MR_AVRO_MARKER_BYTES);
    if (r.outcome == MR_AVRO_UNFINISHED && bytes.size <= MOST_HEADER_BYTES) return r.outcome;
    if (r.outcome != MR_AVRO_WHOLE || !schema.data) {
        mr_error_set(err, MR_BAD_INPUT, "its Avro header is corrupt, or larger than %d bytes",
                     MOST_HEADER_BYTES);
        return MR_AVRO_BROKEN;
    }
    memcpy(container->marker, marker.data, marker.size);
    *size = bytes.size - r.rest.size;
    bool ok = choose_codec(container, codec, err) &&
              (mr_avro_schema_parse(&container->schema, schema, err) || mr_fail_in(err, "its Avro schema"));
    return ok ? MR_AVRO_WHOLE : MR_AVRO_BROKEN;
}

mr_avro_outcome mr_avro_read_block(const mr_avro_container *container, mr_str bytes, mr_avro_block *block,
                                   size_t *size, mr_error *err) {
    reader r = {.rest = bytes};
    block->count = take_long(&r, 0, MR_MAX_AVRO_BLOCK_BYTES);
    block->packed = take_sized(&r, MR_MAX_AVRO_BLOCK_BYTES);
    mr_str marker = take(&r, MR_AVRO_MARKER_BYTES);
    *size = bytes.size - r.rest.size;
    if (r.outcome == MR_AVRO_UNFINISHED ||
        mr_str_equal(marker, (mr_str){container->marker, MR_AVRO_MARKER_BYTES}))
        return r.outcome;
    mr_error_set(err, MR_BAD_INPUT, "an Avro block is corrupt, or larger than the limit of %d bytes",
                 MR_MAX_AVRO_BLOCK_BYTES);
    return MR_AVRO_BROKEN;
}

/* ---- Codecs ---- */

static bool inflate_all(mr_str packed, mr_buf *out) {
    z_stream stream = {.next_in = (const Bytef *)packed.data, .avail_in = (uInt)packed.size};
    if (inflateInit2(&stream, RAW_DEFLATE) != Z_OK) mr_out_of_memory();
    int status = Z_OK;
    while (status == Z_OK && out->size <= MR_MAX_AVRO_BLOCK_BYTES) {
        stream.next_out = (Bytef *)mr_buf_extend(out, STEP_BYTES);
        stream.avail_out = STEP_BYTES;
        status = inflate(&stream, Z_NO_FLUSH);
        mr_buf_truncate(out, out->size - stream.avail_out);
    }
    (void)inflateEnd(&stream);
    return status == Z_STREAM_END;
}

/* A checksum of the unpacked bytes follows them. */
static bool unsnap(mr_str packed, mr_buf *out) {
    uint32_t checksum = 0;
    size_t size = 0;
    if (packed.size < sizeof checksum) return false;
    packed.size -= sizeof checksum;
    memcpy(&checksum, packed.data + packed.size, sizeof checksum);
    return snappy_uncompressed_length(packed.data, packed.size, &size) == SNAPPY_OK &&
           size <= MR_MAX_AVRO_BLOCK_BYTES &&
           snappy_uncompress(packed.data, packed.size, mr_buf_extend(out, size), &size) == SNAPPY_OK &&
           crc32_z(0, (const Bytef *)out->data, size) == be32toh(checksum);
}

bool mr_avro_unpack(const mr_avro_container *container, const mr_avro_block *block, mr_buf *records,
                    mr_error *err) {
    mr_buf_truncate(records, 0);
    if (container->codec == MR_AVRO_PLAIN) {
        mr_buf_add_str(records, block->packed);
        return true;
    }
    return (container->codec == MR_AVRO_DEFLATE ? inflate_all : unsnap)(block->packed, records) ||
           mr_fail(err, MR_BAD_INPUT,
                   "an Avro block is corrupt, or unpacks to more than the limit of %d bytes",
                   MR_MAX_AVRO_BLOCK_BYTES);
}

/* ---- Writing ---- */

static void add_count(mr_buf *out, uint64_t count) {
    for (count <<= 1; count >= 0x80; count >>= 7) mr_buf_add_byte(out, (int)(count & 0x7F) | 0x80);
    mr_buf_add_byte(out, (int)count);
}

static void add_sized(mr_buf *out, mr_str bytes) {
    add_count(out, bytes.size);
    mr_buf_add_str(out, bytes);
}

void mr_avro_write_header(mr_buf *out, const char *schema) {
    const char *const settings[] = {"avro.schema", schema, "avro.codec", "deflate"};
    mr_buf_add_text(out, MR_AVRO_MAGIC);
    add_count(out, MR_COUNT(settings) / 2);
    for (size_t i = 0; i < MR_COUNT(settings); i++) add_sized(out, mr_str_of(settings[i]));
    add_count(out, 0);
    mr_buf_add(out, own_marker, MR_AVRO_MARKER_BYTES);
}

void mr_avro_write_block(mr_buf *out, int64_t count, mr_str records) {
    z_stream stream = {.next_in = (const Bytef *)records.data, .avail_in = (uInt)records.size};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, RAW_DEFLATE, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) !=
        Z_OK)
        mr_out_of_memory();
    stream.avail_out = (uInt)deflateBound(&stream, records.size);
    char *packed = mr_alloc(stream.avail_out, 1);
    stream.next_out = (Bytef *)packed;
    (void)deflate(&stream, Z_FINISH); /* it has room for all */
    add_count(out, (uint64_t)count);
    add_sized(out, (mr_str){packed, stream.total_out});
    mr_buf_add(out, own_marker, MR_AVRO_MARKER_BYTES);
    (void)deflateEnd(&stream);
    free(packed);
}
