/* What the parsers of statements and of expressions share. */
#pragma once

#include "engine/text/jinja/lexer.h"
#include "engine/text/jinja/syntax.h"

typedef struct {
    mrj_run *run;
    const mrj_token *token; /* the next to be read */
    bool in_loop;           /* break and continue are allowed */
} mrj_parser;

/* `word` is a name or a symbol. mrj_accept moves past it if it is next, and mrj_expect fails if not. */
bool mrj_token_is(const mrj_token *token, const char *word);
bool mrj_accept(mrj_parser *parser, const char *word);
void mrj_expect(mrj_parser *parser, const char *word);
/* Returns the value of the next token, which must be of this kind. `what` describes it in the error. */
mrj_value mrj_expect_kind(mrj_parser *parser, mrj_token_kind kind, const char *what);

mrj_node *mrj_new_node(mrj_parser *parser, mrj_node_kind kind, mrj_node *a);
mrj_node *mrj_new_leaf(mrj_parser *parser, mrj_node_kind kind, mrj_value value);
/* Puts `node` at the end of a list, and returns the list's new end. */
mrj_node **mrj_append(mrj_node **tail, mrj_node *node);

/* Before each item of a list in brackets: takes the comma, or takes `close` and returns false. */
bool mrj_list_goes_on(mrj_parser *parser, bool is_first, const char *close);

__attribute__((returns_nonnull)) mrj_node *mrj_parse_expression(mrj_parser *parser);
/* An expression with no `x if y` at its top, for where an `if` would mean something else. */
mrj_node *mrj_parse_unconditional(mrj_parser *parser);
/* One item, or a tuple if there is a comma. */
mrj_node *mrj_parse_tuple(mrj_parser *parser, mrj_node *(*parse_item)(mrj_parser *parser));
/* A filter's name and arguments. */
mrj_node *mrj_parse_filter(mrj_parser *parser, mrj_node *input);
