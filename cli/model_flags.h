#pragma once

#include "cli/engine_flags.h"

/* As mr_model_flags_resolve, but a branch or tag moves on to its newest commit even if an older is cached. */
char *mr_model_flags_pull(const mr_model_flags *flags, mr_error *err);

/* What there is to convert: the path of a Hugging Face folder or a GGUF file, downloaded if need be. --quant
 * plays no part. */
char *mr_model_flags_source(const mr_model_flags *flags, mr_error *err);

/* Fails, as loading would, on a tokenizer that is not supported. */
bool mr_cli_check_tokenizer(const mr_gguf *gguf, const char *path, mr_error *err);

/* Lets an argument, which may be NULL, stand for -m. */
bool mr_model_flags_take_operand(mr_model_flags *flags, const char *operand, mr_error *err);
