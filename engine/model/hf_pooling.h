/* What sentence-transformers does with a model's output, as the folder's modules.json lists it. */
#pragma once

#include "engine/model/arch.h"

/* MR_POOLING_NONE for a folder with no such list. Refuses, by name, all but pooling and normalizing. */
bool mr_hf_pooling_load(const char *folder, mr_pooling *pooling, mr_error *err);
