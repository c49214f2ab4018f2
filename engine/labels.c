#include "engine/labels.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "kernels/elementary.h"

/* Nodes lie depth first, so the root is 0, and a node's first child, if it has any, comes right after it. */
typedef struct {
    int32_t token;
    int depth, parent;
    int next_sibling; /* or 0 */
    double logprob;   /* of the tokens up to here, until its own row leaves the share that ends here */
} node;

struct mr_labels {
    const mr_str *choices;
    size_t count;
    int *ends; /* each label's node */
    node *nodes;
    int n_nodes, longest;
    int awaited; /* the node whose row comes next; n_nodes after the last */
};

/* ---- The tree ---- */

typedef struct {
    mr_tokens tokens;
    size_t index;
} spelling;

/* After a line end, which merges with nothing, a text is tokenized with no space put before it. */
static bool encode_inside_text(const mr_tokenizer *tokenizer, mr_str label, mr_tokens *out, mr_error *err) {
    mr_buf text = {0};
    mr_buf_add_byte(&text, '\n');
    mr_buf_add_str(&text, label);
    bool ok = mr_tokenizer_encode(tokenizer, mr_unmarked(MR_STR("\n")), 0, out, err);
    const size_t skipped = out->count;
    out->count = 0;
    ok = ok && mr_tokenizer_encode(tokenizer, mr_unmarked(mr_buf_str(&text)), 0, out, err);
    out->count -= MR_MIN(skipped, out->count);
    if (out->count) memmove(out->ids, out->ids + skipped, out->count * sizeof *out->ids);
    mr_buf_free(&text);
    return ok;
}

static bool spell(const mr_tokenizer *tokenizer, mr_str label, bool begins_text, mr_tokens *out,
                  mr_error *err) {
    bool ok = begins_text || !mr_tokenizer_adds_space(tokenizer)
                  ? mr_tokenizer_encode(tokenizer, mr_unmarked(label), 0, out, err)
                  : encode_inside_text(tokenizer, label, out, err);
    return ok &&
           (out->count || mr_fail(err, MR_BAD_JOB, "the model has no tokens for it: use another label"));
}

static size_t shared_tokens(const mr_tokens *a, const mr_tokens *b) {
    size_t count = 0;
    while (count < MR_MIN(a->count, b->count) && a->ids[count] == b->ids[count]) count++;
    return count;
}

/* A label comes before those that it begins. */
static int compare_spellings(const void *left, const void *right) {
    const spelling *a = left, *b = right;
    const size_t at = shared_tokens(&a->tokens, &b->tokens);
    const int32_t x = at < a->tokens.count ? a->tokens.ids[at] : MR_NO_TOKEN;
    const int32_t y = at < b->tokens.count ? b->tokens.ids[at] : MR_NO_TOKEN;
    if (x != y) return x < y ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Labels come in order, so each branches off the one before it, which ends at the last node. */
static void add_label(mr_labels *labels, const spelling *label, int n_shared) {
    node *nodes = labels->nodes;
    int at = labels->n_nodes - 1;
    for (; nodes[at].depth > n_shared; at = nodes[at].parent) {
        if (nodes[at].depth == n_shared + 1) nodes[at].next_sibling = labels->n_nodes;
    }
    for (int depth = n_shared; depth < (int)label->tokens.count; depth++) {
        nodes[labels->n_nodes] = (node){label->tokens.ids[depth], depth + 1, .parent = at};
        at = labels->n_nodes++;
    }
    labels->ends[label->index] = at;
    labels->longest = MR_MAX(labels->longest, nodes[at].depth);
}

static bool grow_tree(mr_labels *labels, spelling *all, mr_error *err) {
    qsort(all, labels->count, sizeof *all, compare_spellings);
    size_t max_nodes = 1;
    for (size_t i = 0; i < labels->count; i++) max_nodes += all[i].tokens.count;
    labels->nodes = mr_alloc(max_nodes, sizeof(node));
    labels->n_nodes = 1;
    for (size_t i = 0; i < labels->count; i++) {
        const size_t n_shared = i ? shared_tokens(&all[i - 1].tokens, &all[i].tokens) : 0;
        if (i && n_shared == all[i].tokens.count) {
            return mr_fail(
                err, MR_BAD_JOB,
                "choices[%zu] and choices[%zu] are the same tokens to this model: give one of them",
                all[i - 1].index, all[i].index);
        }
        add_label(labels, &all[i], (int)n_shared);
    }
    return true;
}

mr_labels *mr_labels_create(const mr_tokenizer *tokenizer, const mr_str *choices, size_t count,
                            bool begins_text, mr_error *err) {
    mr_labels *labels = mr_alloc(1, sizeof *labels);
    *labels = (mr_labels){choices, count, .ends = mr_alloc(count, sizeof(int))};
    spelling *all = mr_alloc(count, sizeof *all);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        all[i].index = i;
        ok = spell(tokenizer, choices[i], begins_text, &all[i].tokens, err) ||
             mr_fail_in(err, "choices[%zu]", i);
    }
    ok = ok && grow_tree(labels, all, err);
    for (size_t i = 0; i < count; i++) free(all[i].tokens.ids);
    free(all);
    if (ok) return labels;
    mr_labels_destroy(labels);
    return NULL;
}

void mr_labels_destroy(mr_labels *labels) {
    if (!labels) return;
    free(labels->ends);
    free(labels->nodes);
    free(labels);
}

int mr_labels_longest(const mr_labels *labels) {
    return labels->longest;
}

int mr_labels_length(const mr_labels *labels, size_t index) {
    return labels->nodes[labels->ends[index]].depth;
}

/* ---- The walk ---- */

/* The first node after this one that has children, or n_nodes. */
static int next_fork(const mr_labels *labels, int at) {
    for (at++; at + 1 < labels->n_nodes; at++) {
        if (labels->nodes[at + 1].parent == at) return at;
    }
    return labels->n_nodes;
}

mr_label_path mr_labels_path(const mr_labels *labels, int32_t *tokens) {
    const node *nodes = labels->nodes;
    int last = labels->awaited;
    for (int next; (next = next_fork(labels, last)) < labels->n_nodes && nodes[next].parent == last;)
        last = next;
    for (int at = last; at > 0; at = nodes[at].parent) tokens[nodes[at].depth - 1] = nodes[at].token;
    return (mr_label_path){nodes[last].depth, nodes[labels->awaited].depth};
}

bool mr_labels_take(mr_labels *labels, const mr_softmax *row) {
    node *parent = &labels->nodes[labels->awaited];
    double goes_on = 0;
    for (int at = labels->awaited + 1; at > 0; at = labels->nodes[at].next_sibling) {
        const double logprob = mr_softmax_logprob(row, labels->nodes[at].token);
        labels->nodes[at].logprob = parent->logprob + logprob;
        goes_on += mr_exp(logprob);
    }
    parent->logprob += mr_log_e(fmax(1 - goes_on, DBL_MIN));
    labels->awaited = next_fork(labels, labels->awaited);
    return labels->awaited < labels->n_nodes;
}

size_t mr_labels_score(const mr_labels *labels, mr_score *scores) {
    double largest = -DBL_MAX, sum = 0;
    for (size_t i = 0; i < labels->count; i++)
        largest = fmax(largest, labels->nodes[labels->ends[i]].logprob);
    for (size_t i = 0; i < labels->count; i++)
        sum += mr_exp(labels->nodes[labels->ends[i]].logprob - largest);
    size_t best = 0;
    for (size_t i = 0; i < labels->count; i++) {
        const double weight = mr_exp(labels->nodes[labels->ends[i]].logprob - largest);
        scores[i] = (mr_score){mr_str_copy(labels->choices[i]), (float)(weight / sum)};
        if (scores[i].probability > scores[best].probability) best = i;
    }
    return best;
}
