/* The tokenizer and chat template of a Hugging Face folder, as GGUF's tokenizer.* keys. */
#pragma once

#include "engine/model/gguf_writer.h"

/* Refuses, by name, what those keys cannot express. `n_vocabulary` is the count of the model's embeddings. */
bool mr_hf_tokenizer_put(const char *folder, int n_vocabulary, mr_gguf_writer *writer, mr_error *err);
