#include "engine/model/mix.h"
#include "tests/test.h"

static void each_name_of_the_flag_is_its_own_mix(void **state) {
    (void)state;
    char names[] = MR_QUANT_NAMES, *rest = names;
    for (int place = 0; rest; place++) assert_int_equal(mr_quant_find(strsep(&rest, "|")), place);
    assert_int_equal(mr_quant_find("Q4_K_M"), MR_QUANT_Q4_K_M);
    assert_int_equal(mr_quant_find("q4_k"), MR_QUANT_NONE);
}

static void a_70b_models_values_get_a_fifth_bit(void **state) {
    (void)state;
    mr_mix mix = {MR_QUANT_Q4_K_M, .n_layers = 80, .shares_kv_heads = true, .has_output = true};
    assert_int_equal(mr_mix_type(&mix, "blk.10.attn_v.weight", 1024, 8192), MR_TYPE_Q5_K);
    assert_int_equal(mr_mix_type(&mix, "blk.12.attn_v.weight", 1024, 8192), MR_TYPE_Q6_K);
    assert_int_equal(mr_mix_type(&mix, "blk.10.ffn_down.weight", 8192, 28672), MR_TYPE_Q4_K);
    mix.shares_kv_heads = false;
    assert_int_equal(mr_mix_type(&mix, "blk.10.attn_v.weight", 8192, 8192), MR_TYPE_Q4_K);
}

static void fused_values_and_tied_embeddings_get_more_bits_and_tables_stay_exact(void **state) {
    (void)state;
    const mr_mix mix = {MR_QUANT_Q5_K_M, .n_layers = 12};
    assert_int_equal(mr_mix_type(&mix, "blk.0.attn_qkv.weight", 2304, 768), MR_TYPE_Q6_K);
    assert_int_equal(mr_mix_type(&mix, "blk.1.attn_qkv.weight", 2304, 768), MR_TYPE_Q5_K);
    assert_int_equal(mr_mix_type(&mix, "token_embd.weight", 50257, 768), MR_TYPE_Q6_K);
    const mr_mix gpt2 = {MR_QUANT_Q5_K_M, .n_layers = 12, .is_gpt2 = true};
    assert_int_equal(mr_mix_type(&gpt2, "token_embd.weight", 50257, 768), MR_TYPE_Q8_0);
    assert_int_equal(mr_mix_type(&mix, "position_embd.weight", 1024, 768), MR_TYPE_F32);
    assert_int_equal(mr_mix_type(&mix, "token_types.weight", 2, 768), MR_TYPE_F32);
}

static void rows_of_any_length_are_whole_blocks_of_their_type(void **state) {
    (void)state;
    for (int quant = 0; quant <= MR_QUANT_F32; quant++) {
        const mr_mix mix = {(mr_quant)quant, .n_layers = 2};
        for (int columns = 1; columns <= 512; columns++) {
            mr_type type = mr_mix_type(&mix, "blk.0.ffn_down.weight", 2, columns);
            assert_int_equal(columns % mr_type_find(type)->block_values, 0);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_name_of_the_flag_is_its_own_mix),
        cmocka_unit_test(a_70b_models_values_get_a_fifth_bit),
        cmocka_unit_test(fused_values_and_tied_embeddings_get_more_bits_and_tables_stay_exact),
        cmocka_unit_test(rows_of_any_length_are_whole_blocks_of_their_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
