/* Limits on model files and downloads. */
#pragma once

/* ---- Model files ---- */

/* A GGUF or safetensors header is held in memory. A vocabulary of 260,000 tokens takes about 15 MB. */
#define MR_MAX_MODEL_HEADER_BYTES (64 << 20)
/* Real files have under a hundred keys, and at most a few thousand tensors. */
#define MR_MAX_MODEL_KEYS 65536
#define MR_MAX_MODEL_TENSORS 65536
/* Rows and columns are counted in ints. Real tensors have under a million of either. */
#define MR_MAX_TENSOR_SIDE (1 << 28)
/* A JSON file of a Hugging Face folder is parsed whole. The largest tokenizer.json files are about 35 MB. */
#define MR_MAX_MODEL_JSON_BYTES (64 << 20)
/* Conversion keeps an entry for each token id. The largest real vocabularies have about 260,000. */
#define MR_MAX_MODEL_VOCABULARY (1 << 22)

/* ---- Downloads ---- */

/* Tries in a row that bring no new bytes. The pauses between them double, from a quarter of a second. */
#define MR_MAX_DOWNLOAD_TRIES 6
/* A hub redirects once for a renamed repository, and once to its storage. */
#define MR_MAX_REDIRECTS 10
/* A connection that carries nothing for this long is dropped, and tried again. */
#define MR_MAX_HTTP_SILENCE_S 60
/* A host that a firewall hides never answers, and a cached model should not wait long for it. */
#define MR_MAX_HTTP_CONNECT_S 10
/* A reply's headers are held in memory; signed addresses make them a few kB. Also bounds an error page. */
#define MR_MAX_HTTP_HEADER_BYTES (256 << 10)
/* The longest pause that a hub's Retry-After gets. */
#define MR_MAX_RETRY_AFTER_S 60
