/* Limits on model files. */
#pragma once

/* The parts of a split GGUF file, or the shards of safetensors. Each stays open, and a process may open 1,024
 * files by default. Llama 3.1 405B has 191 shards. */
#define MR_MAX_MODEL_PARTS 512
