/* A Hugging Face folder of a Llama model to a GGUF file, with llama.cpp's keys and tensor names.
 *
 * The bytes depend on the folder's content and the type alone: not on the host, the threads, the paths or
 * the way that the weights are sharded. A model's fingerprint hashes them. */
#pragma once

#include "base/pool.h"

/* Names the bytes that conversion gives. Any change to them needs a new one, since caches hold old ones. */
#define MR_CONVERT_VERSION 1

typedef enum { MR_QUANT_Q8_0, MR_QUANT_Q4_0, MR_QUANT_F16, MR_QUANT_BF16, MR_QUANT_F32 } mr_quant;
#define MR_QUANT_NAMES "q8_0|q4_0|f16|bf16|f32"

const char *mr_quant_name(mr_quant quant);

/* The files that conversion reads where they exist, besides config.json and the weights. Ends with NULL. */
extern const char *const mr_convert_side_files[];

/* Whether all but the weights can be converted: worth knowing before they are downloaded. */
bool mr_convert_check(const char *folder, mr_error *err);

/* Streams the weights through a few megabytes of memory. `path` appears whole or not at all. */
bool mr_convert(const char *folder, mr_quant quant, const char *path, mr_pool *pool, mr_error *err);
