#include "worker/board.h"

#include "base/alloc.h"
#include "worker/batches/record.h"

struct mr_board {
    const mr_cluster *cluster;
    mr_waker *waker;
    int32_t progress_partition;
    mr_reader *orders;
    mr_reader *progress; /* only during a reading: every worker writes there, all the time */
};

static mr_reader *open_reader(const mr_board *board, int32_t partition, mr_error *err) {
    size_t count = (size_t)mr_cluster_partitions(board->cluster, MR_TOPIC_BATCHES);
    int64_t *offsets = mr_reader_only(partition, count);
    mr_reader *reader =
        mr_cluster_reader(board->cluster, MR_TOPIC_BATCHES, offsets, count, board->waker, err);
    free(offsets);
    return reader;
}

mr_board *mr_board_create(const mr_cluster *cluster, mr_waker *waker, mr_error *err) {
    mr_board *board = mr_alloc(1, sizeof *board);
    *board = (mr_board){.cluster = cluster,
                        .waker = waker,
                        .progress_partition =
                            mr_progress_partition(mr_cluster_partitions(cluster, MR_TOPIC_BATCHES))};
    board->orders = open_reader(board, MR_ORDERS_PARTITION, err);
    if (board->orders) return board;
    mr_board_destroy(board);
    return NULL;
}

void mr_board_destroy(mr_board *board) {
    if (!board) return;
    mr_reader_destroy(board->orders);
    mr_reader_destroy(board->progress);
    free(board);
}

static mr_news next_record(mr_reader *reader, mr_str *key, mr_str *value, mr_error *err) {
    const rd_kafka_message_t *record = NULL;
    if (!mr_reader_next(reader, 0, &record, err)) return MR_NEWS_FAILED;
    if (!record) return mr_reader_has_caught_up(reader) ? MR_NEWS_CAUGHT_UP : MR_NEWS_NOT_YET;
    *key = (mr_str){record->key, record->key_len};
    *value = (mr_str){record->payload, record->len};
    return MR_NEWS_RECORD;
}

static mr_news next_order(void *self, mr_str *key, mr_str *value, mr_error *err) {
    const mr_board *board = self;
    return next_record(board->orders, key, value, err);
}

static mr_news next_progress(void *self, mr_str *key, mr_str *value, mr_error *err) {
    mr_board *board = self;
    if (!board->progress) board->progress = open_reader(board, board->progress_partition, err);
    if (!board->progress) return MR_NEWS_FAILED;
    mr_news news = next_record(board->progress, key, value, err);
    if (news != MR_NEWS_CAUGHT_UP) return news;
    mr_reader_destroy(board->progress);
    board->progress = NULL;
    return news;
}

mr_board_port mr_board_as_port(mr_board *board) {
    return (mr_board_port){next_order, next_progress, board->progress_partition, board};
}
