#include "engine/model/convert.h"

#include <string.h>

#include "base/alloc.h"
#include "engine/model/arch.h"
#include "engine/model/convert_plan.h"
#include "engine/model/hf_tokenizer.h"
#include "engine/model/recode.h"

const char *const mr_convert_side_files[] = {
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "generation_config.json",
    "modules.json",
    "1_Pooling/config.json",
    NULL,
};

/* ---- From a Hugging Face folder ---- */

static bool put_keys(const char *folder, mr_hf_config *config, mr_gguf_writer *writer, mr_error *err) {
    if (!mr_hf_config_load(folder, config, err)) return false;
    mr_hf_config_put(config, writer);
    return mr_hf_tokenizer_put(folder, config->n_vocabulary, writer, err);
}

bool mr_convert_check(const char *folder, mr_error *err) {
    mr_hf_config config;
    mr_gguf_writer *writer = mr_gguf_writer_create();
    bool ok = put_keys(folder, &config, writer, err);
    mr_gguf_writer_destroy(writer);
    return ok;
}

static bool describe_step(const mr_convert_step *step, const mr_safetensors *weights,
                          mr_recode_tensor *tensor, mr_error *err) {
    const mr_safetensor *source = step->source;
    if (source && source->unsupported_dtype) {
        return mr_fail(err, MR_BAD_INPUT,
                       "tensor %s has the dtype %.32s: only F32, F16 and BF16 are supported", source->name,
                       source->unsupported_dtype);
    }
    *tensor = (mr_recode_tensor){
        .name = step->name,
        .source_name = source ? source->name : step->name,
        .rows = step->rows,
        .columns = step->columns,
        .source_type = source ? source->type : MR_TYPE_F32,
        .place = source ? mr_safetensors_place(weights, source) : (mr_file_place){0},
        .values = step->values,
        .head_size = step->head_size,
        .transpose = step->transpose,
        .add = step->add,
    };
    return true;
}

/* The 16-bit type that all matrices have, or else F32. */
static mr_quant own_quant(const mr_recode_tensor *tensors, size_t count) {
    bool all_f16 = true, all_bf16 = true;
    for (size_t i = 0; i < count; i++) {
        all_f16 &= tensors[i].rows == 1 || tensors[i].source_type == MR_TYPE_F16;
        all_bf16 &= tensors[i].rows == 1 || tensors[i].source_type == MR_TYPE_BF16;
    }
    return all_f16 ? MR_QUANT_F16 : all_bf16 ? MR_QUANT_BF16 : MR_QUANT_F32;
}

bool mr_convert(const char *folder, mr_quant quant, const char *path, mr_pool *pool, mr_error *err) {
    mr_hf_config config;
    mr_convert_plan plan = {0};
    mr_gguf_writer *writer = mr_gguf_writer_create();
    mr_safetensors *weights =
        put_keys(folder, &config, writer, err) ? mr_safetensors_open(folder, err) : NULL;
    bool ok = weights && mr_convert_plan_make(&plan, &config, weights, err);
    mr_recode_tensor *tensors = mr_alloc(plan.count, sizeof *tensors);
    for (size_t i = 0; ok && i < plan.count; i++)
        ok = describe_step(&plan.steps[i], weights, &tensors[i], err);
    if (ok) {
        mr_mix mix = {.quant = quant == MR_QUANT_NONE ? own_quant(tensors, plan.count) : quant,
                      .n_layers = config.n_layers,
                      .shares_kv_heads = config.n_kv_heads < config.n_heads,
                      .is_gpt2 = strcmp(config.architecture, "gpt2") == 0};
        ok = mr_recode(&(mr_recode_job){tensors, plan.count, mix, "converting"}, writer, path, pool, err);
    }
    free(tensors);
    mr_convert_plan_free(&plan);
    mr_safetensors_close(weights);
    mr_gguf_writer_destroy(writer);
    return ok;
}

/* ---- From a GGUF file ---- */

static bool describe_tensor(const mr_gguf *gguf, const mr_gguf_tensor *source, mr_recode_tensor *tensor,
                            mr_error *err) {
    const mr_type_info *type = mr_type_find(source->type);
    if (type->block_values > 1) {
        return mr_fail(
            err, MR_BAD_INPUT,
            "tensor %s is %s already, and rounding it twice would add to its error: start from the "
            "model's safetensors, or from a GGUF file in F16, BF16 or F32",
            source->name, type->name);
    }
    *tensor = (mr_recode_tensor){source->name,    source->name, source->rows,
                                 source->columns, source->type, .place = mr_gguf_place(gguf, source)};
    return true;
}

bool mr_convert_gguf(const char *source, mr_quant quant, const char *path, mr_pool *pool, mr_error *err) {
    static const char *const replaced_keys[] = {"general.file_type", "general.quantization_version", NULL};
    mr_gguf *gguf = mr_gguf_open(source, err);
    if (!gguf) return false;
    mr_arch arch;
    size_t count = mr_gguf_tensor_count(gguf);
    mr_recode_tensor *tensors = mr_alloc(count, sizeof *tensors);
    bool ok = mr_arch_read(gguf, &arch, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = describe_tensor(gguf, mr_gguf_tensor_at(gguf, i), &tensors[i], err);
    if (ok) {
        mr_gguf_writer *writer = mr_gguf_writer_create();
        mr_mix mix = {quant, arch.n_layers, .shares_kv_heads = arch.n_kv_heads < arch.n_heads,
                      .is_gpt2 = strcmp(arch.name, "gpt2") == 0};
        mr_gguf_put_keys_of(writer, gguf, replaced_keys);
        ok = mr_recode(&(mr_recode_job){tensors, count, mix, "quantizing"}, writer, path, pool, err);
        mr_gguf_writer_destroy(writer);
    } else {
        mr_error_prefix(err, "%s", source);
    }
    free(tensors);
    mr_gguf_close(gguf);
    return ok;
}
