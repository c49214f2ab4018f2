/* The codec's side of the registry, with its thread, against a server on loopback that knows the ids below
 * 1000. */
#include <netinet/in.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/log.h"
#include "base/pool.h"
#include "base/queue.h"
#include "tests/unit/schemas/support.h"

#define SCHEMA                                                                                               \
    "{\\\"type\\\":\\\"record\\\",\\\"name\\\":\\\"R\\\",\\\"fields\\\":[{\\\"name\\\":\\\"prompt\\\","      \
    "\\\"type\\\":\\\"string\\\"}]}"

enum {
    PAGE_ID = 200,
    LOCKED_ID = 401,
    NO_ROUTE_ID = 404,
    BROKEN_ID = 503,
    FIRST_UNKNOWN_ID = 1000,
    PATIENCE_MS = 60000
};

static struct {
    int listener;
    pthread_t thread;
    atomic_int n_requests;
    mr_queue *wakes;
    mr_codec *codec;
} world;

static void answer(int connection) {
    char request[4096] = "";
    size_t size = 0;
    for (ssize_t got = 1; got > 0 && !strstr(request, "\r\n\r\n"); size += (size_t)MR_MAX(got, 0)) {
        got = read(connection, request + size, sizeof request - 1 - size);
    }
    long id = strtol(request + strlen("GET /schemas/ids/"), NULL, 10);
    world.n_requests++;
    const char *reply = "HTTP/1.0 200 OK\r\n\r\n{\"schema\":\"" SCHEMA "\"}";
    if (id == PAGE_ID) reply = "HTTP/1.0 200 OK\r\n\r\n<html>";
    if (id == LOCKED_ID) reply = "HTTP/1.0 401 Unauthorized\r\n\r\n{\"error_code\":40403}";
    if (id == NO_ROUTE_ID) reply = "HTTP/1.0 404 Not Found\r\n\r\n{\"error_code\":404}";
    if (id == BROKEN_ID) reply = "HTTP/1.0 503 Busy\r\n\r\n";
    if (id >= FIRST_UNKNOWN_ID) reply = "HTTP/1.0 404 Not Found\r\n\r\n{\"error_code\":40403}";
    (void)send(connection, reply, strlen(reply), MSG_NOSIGNAL);
}

static void *serve(void *unused) {
    for (int connection; (connection = accept(world.listener, NULL, NULL)) >= 0; close(connection))
        answer(connection);
    return unused;
}

static void wake(void *queue) {
    mr_queue_push(queue, queue);
}

static int start(void **state) {
    (void)state;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    world.listener = socket(AF_INET, SOCK_STREAM, 0);
    if (world.listener < 0 || bind(world.listener, (struct sockaddr *)&address, sizeof address) ||
        listen(world.listener, 8) ||
        getsockname(world.listener, (struct sockaddr *)&address, &(socklen_t){sizeof address})) {
        return -1;
    }
    char *url = mr_sprintf("http://127.0.0.1:%d", ntohs(address.sin_port));
    mr_error err;
    world.n_requests = 0;
    world.wakes = mr_queue_create(1);
    world.codec = mr_codec_create_with(&(mr_codec_options){.registry.urls = url, .timeout_ms = 1}, &err);
    free(url);
    return world.codec && mr_thread_start(&world.thread, "registry", serve, NULL, &err) ? 0 : -1;
}

static int stop(void **state) {
    (void)state;
    mr_codec_destroy(world.codec);
    shutdown(world.listener, SHUT_RDWR);
    pthread_join(world.thread, NULL);
    close(world.listener);
    mr_queue_destroy(world.wakes);
    return 0;
}

static mr_status decode_with(int id) {
    const char record[] = {0, 0, 0, (char)(id >> 8), (char)id, 2, 'p'};
    mr_job job;
    mr_error err = {0};
    if (mr_job_decode_record(world.codec, (mr_str){record, sizeof record}, (mr_str){0}, &job, &err)) {
        assert_same_text(job.request.prompt, MR_STR("p"));
        err.status = MR_OK;
    }
    mr_job_free(&job);
    return err.status;
}

static void wait_for_wake(void) {
    assert_non_null(mr_queue_pop(world.wakes, PATIENCE_MS));
}

static void a_schema_in_use_stays_while_others_come_and_go(void **state) {
    (void)state;
    for (int id = 2; id < MR_MAX_CACHED_SCHEMAS + 10; id++) {
        assert_int_equal(decode_with(1), MR_OK);
        assert_int_equal(decode_with(id), MR_OK);
        assert_int_equal(world.n_requests, id);
    }
    assert_int_equal(decode_with(2), MR_OK);
    assert_int_equal(world.n_requests, MR_MAX_CACHED_SCHEMAS + 10);
}

static void an_unknown_id_is_a_bad_job_and_no_other_trouble_is(void **state) {
    (void)state;
    assert_int_equal(decode_with(FIRST_UNKNOWN_ID), MR_BAD_JOB);
    static const int troubles[] = {PAGE_ID, LOCKED_ID, NO_ROUTE_ID, BROKEN_ID};
    for (size_t i = 0; i < MR_COUNT(troubles); i++)
        assert_int_equal(decode_with(troubles[i]), MR_UNAVAILABLE);
}

static void with_a_waker_a_miss_is_answered_later(void **state) {
    (void)state;
    mr_codec_set_waker(world.codec, wake, world.wakes);
    for (int id = FIRST_UNKNOWN_ID - 1; id <= FIRST_UNKNOWN_ID; id++) {
        assert_int_equal(decode_with(id), MR_UNAVAILABLE);
        wait_for_wake();
        assert_int_equal(decode_with(id), id < FIRST_UNKNOWN_ID ? MR_OK : MR_BAD_JOB);
    }
    assert_int_equal(world.n_requests, 2);
}

static void a_schema_that_never_comes_holds_up_no_other_and_no_ending(void **state) {
    (void)state;
    mr_codec_set_waker(world.codec, wake, world.wakes);
    assert_int_equal(decode_with(BROKEN_ID), MR_UNAVAILABLE);
    wait_for_wake();
    assert_int_equal(decode_with(1), MR_UNAVAILABLE);
    wait_for_wake();
    assert_int_equal(decode_with(1), MR_OK);
    assert_int_equal(decode_with(BROKEN_ID), MR_UNAVAILABLE);
    assert_int_equal(decode_with(1), MR_OK);
}

static void a_line_of_a_file_never_reaches_the_registry(void **state) {
    (void)state;
    mr_job job;
    mr_error err;
    assert_false(mr_job_decode(world.codec, MR_STR("\0\0\0\0\1\2p"), &job, &err));
    assert_int_equal(world.n_requests, 0);
    mr_job_free(&job);
}

int main(void) {
    mr_log_set_level(MR_LOG_ERROR);
    setenv("no_proxy", "*", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_schema_in_use_stays_while_others_come_and_go, start, stop),
        cmocka_unit_test_setup_teardown(an_unknown_id_is_a_bad_job_and_no_other_trouble_is, start, stop),
        cmocka_unit_test_setup_teardown(with_a_waker_a_miss_is_answered_later, start, stop),
        cmocka_unit_test_setup_teardown(a_schema_that_never_comes_holds_up_no_other_and_no_ending, start,
                                        stop),
        cmocka_unit_test_setup_teardown(a_line_of_a_file_never_reaches_the_registry, start, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
