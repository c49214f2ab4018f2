/* The GGUF files of a repository. Each function that gives a path means the whole model, with all of its
 * parts, and the path is to release with free(). A NULL `tag` asks for the usual file. */
#pragma once

#include "engine/model/hub.h"

/* Whether `text` can follow the colon of ORG/NAME:Q4_K_M. */
bool mr_hub_is_tag(const char *text);
bool mr_hub_lists(const json_t *names, const char *name);

/* Chooses as llama.cpp does: the first file that has the tag, in any letter case, between punctuation in its
 * path. The usual one is Q4_K_M, or else Q8_0, or else the first. A failure lists what there is. */
const char *mr_hub_gguf_choose(const json_t *names, const char *tag, mr_error *err);

char *mr_hub_gguf_fetch_named(mr_hub *hub, const char *name, bool update, mr_error *err);

/* The first fetches at the hub's commit, and notes the choice, so that the second needs no network. */
char *mr_hub_gguf_fetch_chosen(mr_hub *hub, const char *tag, const char *name, mr_error *err);
char *mr_hub_gguf_chosen_before(mr_hub *hub, const char *tag); /* NULL unless it is all in the cache */
void mr_hub_gguf_forget(const mr_hub *hub, const char *tag);
