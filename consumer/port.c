#include "consumer/port.h"

#include <stdlib.h>

void mr_input_free(mr_input *input) {
    mr_str_free(&input->key);
    mr_str_free(&input->value);
    if (input->headers) rd_kafka_headers_destroy(input->headers);
    input->headers = NULL;
}

void mr_bookmarks_free(mr_bookmark *bookmarks, size_t count) {
    for (size_t i = 0; i < count; i++) mr_str_free(&bookmarks[i].metadata);
    free(bookmarks);
}
