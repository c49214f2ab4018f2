/* Writes a model as one GGUF file, with llama.cpp's keys and tensor names, from a Hugging Face folder or from
 * a GGUF file of floats. The weights stream through some tens of megabytes, and `path` appears whole or not
 * at all.
 *
 * The bytes depend on the source's content and the type alone: not on the host, the threads, the paths or
 * the way that the weights are sharded. A model's fingerprint hashes them. */
#pragma once

#include "base/pool.h"
#include "engine/model/mix.h"

/* Names the bytes that conversion gives. Any change to them needs a new one, since caches hold old ones. */
#define MR_CONVERT_VERSION 1

/* The files that conversion reads where they exist, besides config.json and the weights. Ends with NULL. */
extern const char *const mr_convert_side_files[];

/* Whether all but the weights can be converted: worth knowing before they are downloaded. */
bool mr_convert_check(const char *folder, mr_error *err);

/* MR_QUANT_NONE keeps the type of the weights, and so loses nothing. */
bool mr_convert(const char *folder, mr_quant quant, const char *path, mr_pool *pool, mr_error *err);

/* Refuses a source that is quantized already, or that the engine could not run. */
bool mr_convert_gguf(const char *source, mr_quant quant, const char *path, mr_pool *pool, mr_error *err);
