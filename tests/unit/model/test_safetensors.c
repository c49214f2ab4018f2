#include "base/alloc.h"
#include "engine/model/safetensors.h"
#include "tests/unit/model/scratch.h"

#define HEADER                                                                                               \
    "{\"__metadata__\":{\"format\":\"pt\"},\"b\":{\"dtype\":\"BF16\",\"shape\":[2,3],\"data_offsets\":[4,"   \
    "16]},"                                                                                                  \
    "\"a\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[0,4]}}"
#define DATA "0123456789abcdef"

static mr_error err;

static mr_buf file_with(const char *header) {
    mr_buf file = {0};
    uint64_t size = strlen(header);
    mr_buf_add(&file, &size, sizeof size);
    mr_buf_printf(&file, "%s" DATA, header);
    return file;
}

static mr_safetensors *open_bytes(mr_str content) {
    put_file(MR_SAFETENSORS_FILE, content);
    return mr_safetensors_open(".", &err);
}

static void tensors_are_read_from_their_offsets(void **state) {
    (void)state;
    mr_buf file = file_with(HEADER);
    mr_safetensors *weights = open_bytes(mr_buf_str(&file));
    assert_non_null(weights);
    const mr_safetensor *b = mr_safetensors_find(weights, "b");
    char bytes[4];
    assert_true(b->type == MR_TYPE_BF16 && b->rows == 2 && b->columns == 3);
    mr_file_place place = mr_safetensors_place(weights, b);
    assert_true(mr_file_read_at(place.fd, place.path, place.offset + 8, 4, bytes, &err));
    assert_memory_equal(bytes, "cdef", 4);
    assert_null(mr_safetensors_find(weights, "__metadata__"));
    mr_safetensors_close(weights);
    mr_buf_free(&file);
}

static void every_truncation_is_called_cut_off(void **state) {
    (void)state;
    mr_buf file = file_with(HEADER);
    for (size_t size = 1; size < file.size; size++) {
        assert_null(open_bytes((mr_str){file.data, size}));
        assert_contains(err.message, "cut off");
    }
    mr_buf_free(&file);
}

static void each_fault_of_a_header_is_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\"a\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]},"
         "\"b\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[4,8]}}",
         "a and b overlap"},
        {"{\"a\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,4]}}", "does not fit the shape"},
        {"{\"a\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[-4,0]}}", "does not fit the shape"},
        {"{\"a\":{\"dtype\":\"F32\",\"shape\":[1e8,1e8,1e8,1e8],\"data_offsets\":[0,0]}}", "shape is"},
        {"{\"a\":7}", "dtype is missing"},
        {"{\"a\"", "the header is corrupt"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_buf file = file_with(cases[i][0]);
        assert_null(open_bytes(mr_buf_str(&file)));
        assert_contains(err.message, cases[i][1]);
        mr_buf_free(&file);
    }
    assert_null(open_bytes(MR_STR("version https://git-lfs.github.com/spec/v1\n")));
    assert_contains(err.message, "Git LFS pointer");
}

static void a_corrupt_header_is_refused_or_safe_to_read(void **state) {
    (void)state;
    static const char telling[] = "0123456789-e.,[]{}\"\xFF";
    test_rng rng = {3};
    int n_opened = 0;
    for (int trial = 0; trial < 3000; trial++) {
        mr_buf file = file_with(HEADER);
        file.data[test_int(&rng, 0, (int)(file.size - sizeof DATA))] =
            telling[test_int(&rng, 0, sizeof telling - 1)];
        mr_safetensors *weights = open_bytes(mr_buf_str(&file));
        size_t count = 0;
        const mr_safetensor *all = weights ? mr_safetensors_list(weights, &count) : NULL;
        for (size_t i = 0; i < count; i++) {
            char bytes[sizeof DATA];
            mr_file_place place = mr_safetensors_place(weights, &all[i]);
            assert_true(mr_file_read_at(place.fd, place.path, place.offset, all[i].bytes, bytes, &err));
        }
        n_opened += weights != NULL;
        mr_safetensors_close(weights);
        mr_buf_free(&file);
    }
    assert_in_range(n_opened, 1, 1500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_are_read_from_their_offsets),
        cmocka_unit_test(every_truncation_is_called_cut_off),
        cmocka_unit_test(each_fault_of_a_header_is_named),
        cmocka_unit_test(a_corrupt_header_is_refused_or_safe_to_read),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
