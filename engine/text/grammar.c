#include "engine/text/grammar.h"

#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "engine/text/grammar/lexicon.h"
#include "engine/text/grammar/schema.h"

/* The cache and each cursor hold a reference. */
typedef struct {
    atomic_size_t references;
    mr_str schema;
    mr_shapes shapes;
} grammar;

struct mr_grammars {
    const mr_tokenizer *tokenizer;
    mr_lexicon *lexicon;
    grammar *cached[MR_MAX_CACHED_GRAMMARS]; /* the latest used first */
    size_t n_cached;
};

struct mr_grammar_cursor {
    const mr_grammars *owner;
    grammar *grammar;
    mr_matcher matcher;
    mr_token_search search;
    bool is_finished;
};

static void release(grammar *held) {
    if (--held->references > 0) return;
    mr_str_free(&held->schema);
    mr_shapes_free(&held->shapes);
    free(held);
}

static grammar *compile(mr_str schema, mr_error *err) {
    grammar *made = mr_alloc(1, sizeof *made);
    made->references = 1;
    made->schema = mr_str_copy(schema);
    if (mr_schema_compile(schema, &made->shapes, err)) return made;
    release(made);
    return NULL;
}

static grammar *find_or_compile(mr_grammars *grammars, mr_str schema, mr_error *err) {
    size_t index = 0;
    while (index < grammars->n_cached && !mr_str_equal(grammars->cached[index]->schema, schema)) index++;
    grammar *found = index < grammars->n_cached ? grammars->cached[index] : compile(schema, err);
    if (!found) return NULL;
    if (index == MR_MAX_CACHED_GRAMMARS) release(grammars->cached[--index]);
    grammars->n_cached = MR_MAX(grammars->n_cached, index + 1);
    for (; index > 0; index--) grammars->cached[index] = grammars->cached[index - 1];
    return grammars->cached[0] = found;
}

mr_grammars *mr_grammars_create(const mr_tokenizer *tokenizer) {
    mr_grammars *grammars = mr_alloc(1, sizeof *grammars);
    grammars->tokenizer = tokenizer;
    return grammars;
}

void mr_grammars_destroy(mr_grammars *grammars) {
    if (!grammars) return;
    for (size_t i = 0; i < grammars->n_cached; i++) release(grammars->cached[i]);
    mr_lexicon_destroy(grammars->lexicon);
    free(grammars);
}

static mr_grammar_cursor *create_cursor(const mr_grammars *owner, grammar *held, mr_matcher matcher) {
    mr_grammar_cursor *cursor = mr_alloc(1, sizeof *cursor);
    *cursor = (mr_grammar_cursor){.owner = owner, .grammar = held, .matcher = matcher};
    held->references++;
    return cursor;
}

mr_grammar_cursor *mr_grammars_start(mr_grammars *grammars, mr_str schema, mr_error *err) {
    grammar *found = find_or_compile(grammars, schema, err);
    if (!found) return NULL;
    if (!grammars->lexicon) grammars->lexicon = mr_lexicon_create(grammars->tokenizer);
    return create_cursor(grammars, found, mr_matcher_start(&found->shapes));
}

mr_grammar_cursor *mr_grammar_cursor_copy(const mr_grammar_cursor *cursor) {
    mr_grammar_cursor *copy =
        create_cursor(cursor->owner, cursor->grammar, mr_matcher_copy(&cursor->matcher));
    copy->is_finished = cursor->is_finished;
    return copy;
}

void mr_grammar_cursor_destroy(mr_grammar_cursor *cursor) {
    if (!cursor) return;
    mr_matcher_free(&cursor->matcher);
    release(cursor->grammar);
    free(cursor->search.allowed);
    free(cursor->search.places);
    free(cursor);
}

bool mr_grammar_cursor_mask(mr_grammar_cursor *cursor, float *logits) {
    return mr_lexicon_mask(cursor->owner->lexicon, &cursor->matcher, &cursor->search, logits);
}

static bool can_go_on(mr_matcher *matcher) {
    mr_place next;
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        if (mr_matcher_step(matcher, matcher->here, (uint8_t)byte, &next)) return true;
    }
    return false;
}

void mr_grammar_cursor_accept(mr_grammar_cursor *cursor, int32_t token) {
    mr_str bytes = mr_vocab_bytes(mr_tokenizer_vocab(cursor->owner->tokenizer), token);
    mr_matcher *matcher = &cursor->matcher;
    for (size_t i = 0; i < bytes.size; i++) {
        mr_place next;
        mr_matcher_step(matcher, matcher->here, (uint8_t)bytes.data[i], &next);
        mr_matcher_move(matcher, next);
    }
    cursor->is_finished = mr_matcher_is_whole(matcher) && !can_go_on(matcher);
}

bool mr_grammar_cursor_is_finished(const mr_grammar_cursor *cursor) {
    return cursor->is_finished;
}
