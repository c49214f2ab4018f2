#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "cli/model_commands.h"
#include "cli/model_flags.h"
#include "engine/model/gguf.h"

/* A file with no tensors is a vocabulary. */
static bool check_model(const mr_gguf *gguf, const char *path, mr_error *err) {
    mr_arch arch;
    if (mr_gguf_tensor_count(gguf) > 0 && !mr_arch_read(gguf, &arch, err)) return mr_fail_in(err, "%s", path);
    return mr_cli_check_tokenizer(gguf, path, err);
}

static int run(int argc, char **argv) {
    mr_model_flags flags = {0};
    mr_flag_group group = mr_model_flag_group(&flags);
    int status = MR_EXIT_OK;
    const char *operand = NULL;
    if (!mr_flags_parse(&mr_command_pull, argc, argv, &group, 1, &operand, &status)) return status;

    mr_error err;
    char *path =
        mr_model_flags_take_operand(&flags, operand, &err) ? mr_model_flags_pull(&flags, &err) : NULL;
    mr_gguf *gguf = path ? mr_gguf_open(path, &err) : NULL;
    bool ok = gguf && check_model(gguf, path, &err) &&
              ((puts(path) >= 0 && fflush(stdout) == 0) || mr_file_fail(&err, "write", "standard output"));
    mr_gguf_close(gguf);
    free(path);
    return ok ? MR_EXIT_OK : mr_cli_report(&err);
}

const mr_command mr_command_pull = {
    .name = "pull",
    .summary = "download and convert a model ahead of time, and print its GGUF file's path",
    .arguments = "MODEL",
    .examples = "millrace pull HuggingFaceTB/SmolLM2-135M-Instruct\n"
                "millrace pull Qwen/Qwen2.5-0.5B-Instruct-GGUF:Q4_K_M\n"
                "millrace pull -m ./my-model --quant q4_0\n",
    .max_operands = 1,
    .run = run,
};
