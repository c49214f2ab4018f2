/* convert and quantize. Each takes safetensors or a GGUF file of floats; quantize insists on a type. */
#include "engine/model/convert.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/host.h"
#include "base/log.h"
#include "base/progress.h"
#include "cli/model_commands.h"
#include "cli/model_flags.h"

typedef struct {
    mr_model_flags model;
    const char *output;
    int threads;
} convert_flags;

static const mr_flag flag_table[] = {
    {"output", "o", MR_FLAG_TEXT, offsetof(convert_flags, output), "FILE", "the GGUF file to write", 0, 0},
    {"threads", "t", MR_FLAG_INT, offsetof(convert_flags, threads), "N",
     "compute threads (default, or 0: the CPUs that affinity and the cgroup allow)", 0, MR_MAX_THREADS},
    {0},
};

enum { MODEL, OUTPUT, TYPE, N_OPERANDS };

static bool take_operands(convert_flags *flags, const char *const *operands, mr_error *err) {
    if (!mr_model_flags_take_operand(&flags->model, operands[MODEL], err)) return false;
    if (operands[OUTPUT] && flags->output && flags->output != getenv("MILLRACE_OUTPUT")) {
        return mr_fail(err, MR_BAD_USAGE,
                       "-o and the second argument both name the output: give one of them");
    }
    if (operands[OUTPUT]) flags->output = operands[OUTPUT];
    if (!flags->output)
        return mr_fail(err, MR_BAD_USAGE, "name the file to write, after the model or with -o");
    if (mr_str_is(mr_str_of(flags->output), "-")) {
        return mr_fail(err, MR_BAD_USAGE, "a model cannot go to standard output: name a file");
    }
    if (mr_quant_find(flags->output) != MR_QUANT_NONE) {
        return mr_fail(err, MR_BAD_USAGE, "%s is a type: name the file to write before it", flags->output);
    }
    if (!operands[TYPE]) return true;
    mr_quant quant = mr_quant_find(operands[TYPE]);
    if (quant == MR_QUANT_NONE) {
        return mr_fail(err, MR_BAD_USAGE, "the type is one of " MR_QUANT_NAMES ", not \"%.16s\"",
                       operands[TYPE]);
    }
    if (flags->model.quant != MR_QUANT_NONE && flags->model.quant != quant && !getenv("MILLRACE_QUANT")) {
        return mr_fail(err, MR_BAD_USAGE,
                       "--quant and the third argument both name a type: give one of them");
    }
    flags->model.quant = quant;
    return true;
}

/* Worth knowing before a long download. */
static bool check_writable(const char *path, mr_error *err) {
    mr_new_file *file = mr_new_file_create(path, err);
    mr_new_file_destroy(file);
    return file != NULL;
}

/* What one slip of the tab key would overwrite cannot be had back from its quantized copy. */
static bool check_not_source(const char *source, const char *output, mr_error *err) {
    struct stat in, out;
    if (stat(output, &out) != 0) return true;
    if (stat(source, &in) == 0 && in.st_dev == out.st_dev && in.st_ino == out.st_ino) {
        return mr_fail(err, MR_BAD_USAGE, "%s is the model itself: name another file to write", output);
    }
    const char *ending = strrchr(output, '.');
    bool is_whole_model = ending && strcasecmp(ending, ".gguf") == 0 && mr_gguf_parts_named(output) == 1;
    return is_whole_model || out.st_size == 0 ||
           mr_fail(
               err, MR_BAD_USAGE,
               "%s exists, and is not named as a whole GGUF file is: remove it first, or name another file",
               output);
}

static void report(const char *path, int64_t start_ms) {
    struct stat file;
    mr_buf size = {0};
    mr_progress_add_bytes(&size, stat(path, &file) == 0 ? (double)file.st_size : 0);
    mr_log(MR_LOG_INFO, "wrote %s (%s) in %.1f s", path, size.data,
           (double)(mr_clock_ms() - start_ms) / 1000);
    mr_buf_free(&size);
}

static bool write_model(const convert_flags *flags, const char *source, mr_error *err) {
    mr_quant quant = (mr_quant)flags->model.quant;
    bool is_folder = mr_file_is_folder(source);
    if (!is_folder && quant == MR_QUANT_NONE) {
        return mr_fail(err, MR_BAD_USAGE,
                       "%s is a file: name the folder that holds config.json, or for a GGUF file, a type to "
                       "quantize it to",
                       source);
    }
    if (!check_not_source(source, flags->output, err)) return false;
    int64_t start_ms = mr_clock_ms();
    mr_pool *pool = mr_pool_create(flags->threads ? flags->threads : mr_host_cpu_count(), err);
    mr_new_file_remove_leftovers(flags->output);
    bool ok = pool && (is_folder ? mr_convert : mr_convert_gguf)(source, quant, flags->output, pool, err);
    mr_pool_destroy(pool);
    if (ok) report(flags->output, start_ms);
    return ok;
}

static int run(const mr_command *command, int argc, char **argv) {
    convert_flags flags = {0};
    mr_flag_group groups[] = {mr_model_flag_group(&flags.model), {"Output", flag_table, &flags}};
    const char *operands[N_OPERANDS] = {0};
    int status = MR_EXIT_OK;
    if (!mr_flags_parse(command, argc, argv, groups, MR_COUNT(groups), operands, &status)) return status;

    mr_error err;
    if (!take_operands(&flags, operands, &err)) return mr_cli_report(&err);
    if (command == &mr_command_quantize && flags.model.quant == MR_QUANT_NONE) {
        return mr_cli_report(
            mr_error_set(&err, MR_BAD_USAGE, "name a type, last or with --quant: " MR_QUANT_NAMES));
    }
    mr_new_file_remove_on_signals();
    char *source = check_writable(flags.output, &err) ? mr_model_flags_source(&flags.model, &err) : NULL;
    bool ok = source && write_model(&flags, source, &err);
    free(source);
    return ok ? MR_EXIT_OK : mr_cli_report(&err);
}

static int run_convert(int argc, char **argv) {
    return run(&mr_command_convert, argc, argv);
}

static int run_quantize(int argc, char **argv) {
    return run(&mr_command_quantize, argc, argv);
}

const mr_command mr_command_convert = {
    .name = "convert",
    .summary = "write a Hugging Face model's safetensors as a GGUF file",
    .arguments = "MODEL OUT [TYPE]",
    .examples = "millrace convert ./my-model my-model.gguf\n"
                "millrace convert -m HuggingFaceTB/SmolLM2-135M-Instruct -o smollm.gguf --quant q4_k_m\n",
    .max_operands = N_OPERANDS,
    .run = run_convert,
};

const mr_command mr_command_quantize = {
    .name = "quantize",
    .summary = "write a GGUF file of floats in a smaller type",
    .arguments = "MODEL OUT TYPE",
    .examples = "millrace quantize my-model.gguf my-model-q4_k_m.gguf Q4_K_M\n",
    .max_operands = N_OPERANDS,
    .run = run_quantize,
};
