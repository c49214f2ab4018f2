/* Limits on vocabularies, text and chat templates, with their reasons. */
#pragma once

/* ---- Tokenizers ---- */

/* Of tokens, and of merges. Their tables are built in memory; the largest real ones have under 600,000. */
#define MR_MAX_VOCAB_ENTRIES (1 << 22)
/* An added token is looked for at every byte of a text. It also keeps all tokens' bytes below 4 GiB. */
#define MR_MAX_TOKEN_BYTES 1000
/* One text to tokenize, or one that a template makes. A single word needs up to 40 times its size. */
#define MR_MAX_TEXT_BYTES (16 << 20)

/* ---- Chat templates ---- */

/* The syntax tree stays in memory. The longest real templates have about 30 kB. */
#define MR_MAX_TEMPLATE_BYTES (1 << 20)
/* Of syntax, macro calls and values together: each level takes room on the thread's stack. */
#define MR_MAX_TEMPLATE_DEPTH 256
/* Other jobs wait while one is rendered. Steps are counted, not timed, so that every host agrees. */
#define MR_MAX_TEMPLATE_STEPS 50000000
/* A rendering frees nothing until it ends. */
#define MR_MAX_TEMPLATE_MEMORY_BYTES (128 << 20)
