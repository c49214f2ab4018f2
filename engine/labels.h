/* Scores a job's choices. Their tokens form a tree, whose root is the end of the prompt:
 *
 *     (prompt) -+- "no"                           labels: no, not sure, not sure yet, not at all
 *               +- "not" -+- " at" --- " all"
 *                         +- " sure" - " yet"     rows of logits: (prompt), "not", " at", " sure"
 *
 * One row of logits scores all the children of a node, so a leaf takes none. The tree is walked depth first,
 * a path at a time, and each path starts from KV that the one before it left. No row is computed twice.
 *
 * A label's weight is the probability that the answer begins with it. One that begins others, as "not sure"
 * does, keeps only the share in which the next token leads to none of them. */
#pragma once

#include "engine/sampler.h"

typedef struct mr_labels mr_labels;

/* Borrows `choices`. With `begins_text`, they get the space that the tokenizer may put before a text. */
mr_labels *mr_labels_create(const mr_tokenizer *tokenizer, const mr_str *choices, size_t count,
                            bool begins_text, mr_error *err);
void mr_labels_destroy(mr_labels *labels);

/* In tokens. */
int mr_labels_longest(const mr_labels *labels);

typedef struct {
    int n_tokens;
    int n_known; /* the logits that are wanted first follow this many of them: 0 is the prompt's last row */
} mr_label_path;

/* Writes the tokens to put after the prompt next: fewer than the longest label has. */
mr_label_path mr_labels_path(const mr_labels *labels, int32_t *tokens);

/* Takes the next row along the path. False once it was the last of all. */
bool mr_labels_take(mr_labels *labels, const mr_softmax *row);

/* After the last row: fills in `scores`, and returns the best one's index. Of equals, it is the first. */
size_t mr_labels_score(const mr_labels *labels, mr_score *scores);

int mr_labels_length(const mr_labels *labels, size_t index);
