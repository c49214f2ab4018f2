/* A file of jobs, of any kind. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/log.h"
#include "schemas/avro_container.h"
#include "tests/fuzz/fuzz.h"
#include "worker/client/input/avro_items.h"
#include "worker/client/input/csv_items.h"
#include "worker/client/input/job_file.h"
#include "worker/client/input/json_items.h"

static void read_jobs(const char *path, const mr_recipe *recipe) {
    mr_error err;
    mr_job_file *file = mr_job_file_open(path, recipe, &err);
    int64_t line = 0;
    for (const mr_file_job *job; file && mr_job_file_next(file, -1, &job, &err) == MR_READ_OK;
         line = job->line) {
        fuzz_check(job->line >= line && job->text.size > 0);
        fuzz_check(job->fault.status == MR_OK || job->fault.status == MR_BAD_JOB ||
                   job->fault.status == MR_JOB_TOO_LONG);
    }
    mr_job_file_close(file);
}

/* ---- However the bytes arrive, the items are the same ---- */

typedef enum { LINES, VALUES, CSV, AVRO, N_READERS } reader;

static bool accepts(void *context, json_t *columns, json_t *used, mr_error *err) {
    (void)context;
    (void)used;
    return mr_columns_find(columns, "a", err) != NULL;
}

static void add_piece(mr_cursor *at, const char *end, size_t piece) {
    size_t left = (size_t)(end - at->rest.data) - at->rest.size;
    at->rest.size += MR_MIN(left, piece);
    at->is_all = left == 0;
}

static uint64_t hash_items(mr_str bytes, reader kind, size_t piece) {
    static mr_csv_items csv;
    mr_json_items json = {.by_line = kind == LINES};
    mr_avro_items avro = {.are_rows = true};
    mr_cursor at = {.rest = {bytes.data, 0}, .line = 1};
    const char *end = bytes.data + bytes.size;
    mr_error err;
    mr_header_outcome header = MR_HEADER_FOUND;
    while (kind == CSV &&
           (header = mr_csv_header_find(&csv.header, &at, (mr_csv_hint){.separator = ','},
                                        &(mr_column_needs){accepts, NULL}, &err)) == MR_HEADER_NEEDS_MORE) {
        fuzz_check(!at.is_all);
        add_piece(&at, end, MR_MAX(piece, at.rest.size / 2));
    }
    size_t size = 0;
    bool ok = kind == AVRO ? mr_avro_read_header(&avro.container, bytes, &size, &err) == MR_AVRO_WHOLE
                           : header == MR_HEADER_FOUND;
    at.rest.data += ok ? size : 0;
    uint64_t hash = ok;
    for (mr_item item; ok;) {
        if (kind == CSV    ? mr_csv_items_next(&csv, &at, &item)
            : kind == AVRO ? mr_avro_items_next(&avro, &at, &item)
                           : mr_json_items_next(&json, &at, &item)) {
            hash = mr_hash(mr_hash_mix(hash, (uint64_t)item.line * 16 + item.fault.status), item.json.data,
                           item.json.size);
        } else if ((ok = !at.is_all)) {
            add_piece(&at, end, piece);
        }
    }
    mr_csv_items_free(&csv);
    mr_avro_items_free(&avro);
    return hash;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mr_log_set_level(MR_LOG_ERROR);
    int fd = memfd_create("fuzz", MFD_CLOEXEC);
    fuzz_check(write(fd, data, size) == (ssize_t)size);
    char *path = mr_sprintf("/proc/self/fd/%d", fd);
    read_jobs(path, &(mr_recipe){0});
    read_jobs(path, &(mr_recipe){.prompt_template = "{{ a }}{{ b | default(1) }}"});
    free(path);
    close(fd);

    mr_str bytes = {size ? (const char *)data : "", size};
    for (reader kind = LINES; kind < N_READERS; kind++)
        fuzz_check(hash_items(bytes, kind, size + 1) == hash_items(bytes, kind, 1 + size / 64));
    return 0;
}

void fuzz_seeds(void (*add)(mr_str input)) {
    add(MR_STR("sep=;\r\nTitle\r\n\r\nid; A ;;prompt\r\n1;\"x\"\"\r\ny\";;z\r\n2;\"x\" y\r\n3;\"x\r\n"));
    add(MR_STR("[\n {\"a\": [1, {\"b\": \"\\\"\"}], \"id\": 7},\n {\"prompt\": \"x\"}\n]"));
    add(MR_STR(
        "{\"custom_id\":\"c\",\"url\":\"/v1/embeddings\",\"body\":{\"input\":[\"a\",\"b\"],\"user\":\"u\"}}\n"
        "{\"url\":\"/v1/chat/completions\",\"body\":{\"messages\":[{\"role\":\"developer\"}]}}\n"));
    const char *schema =
        "{\"type\":\"record\",\"name\":\"R\",\"fields\":[{\"name\":\"a\",\"type\":[\"null\",\"string\"]},"
        "{\"name\":\"b\",\"type\":{\"type\":\"bytes\",\"logicalType\":\"decimal\",\"scale\":2}},"
        "{\"name\":\"c\",\"type\":{\"type\":\"long\",\"logicalType\":\"timestamp-millis\"}}]}";
    mr_buf avro = {0};
    mr_avro_write_header(&avro, schema);
    for (int i = 0; i < 2; i++) mr_avro_write_block(&avro, 2, MR_STR("\2\2x\2\xFF\3\0\0\0"));
    add(mr_buf_str(&avro));
    mr_buf_free(&avro);
}
