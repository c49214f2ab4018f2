#include "engine/measure.h"
#include "tests/unit/engine/toy_model.h"

static double multiply_adds(mr_runtime *runtime, mr_workload workload) {
    mr_measurement measured;
    mr_error err;
    assert_true(mr_measure_workload(runtime, workload, &measured, &err));
    return measured.multiply_adds;
}

static void a_workload_computes_each_token_once_and_logits_only_where_one_is_drawn(void **state) {
    (void)state;
    enum {
        KV = 2 * TOY_WIDTH * TOY_KV_HEADS * TOY_HEAD_SIZE,
        REST = 2 * TOY_WIDTH * TOY_WIDTH + 3 * TOY_WIDTH * TOY_FFN,
        ROW = TOY_LAYERS * KV + (TOY_LAYERS - 1) * REST,
        OUTPUT = REST + TOY_WIDTH * N_TOKENS, /* the last layer goes past KV only for an output */
    };
    mr_error err;
    mr_runtime *runtime =
        mr_runtime_create(&(mr_engine_options){.model_path = "toy.gguf", .threads = 1}, &err);
    assert_non_null(runtime);
    assert_int_equal(multiply_adds(runtime, (mr_workload){100, 0, 1}), 100 * ROW + OUTPUT);
    assert_int_equal(multiply_adds(runtime, (mr_workload){0, 5, 2}), 2 * 5 * (ROW + OUTPUT));
    assert_int_equal(multiply_adds(runtime, (mr_workload){70, 3, 2}), 2 * (73 * ROW + 4 * OUTPUT));
    mr_runtime_destroy(runtime);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_workload_computes_each_token_once_and_logits_only_where_one_is_drawn),
    };
    return cmocka_run_group_tests(tests, enter_scratch_with_model, leave_scratch);
}
