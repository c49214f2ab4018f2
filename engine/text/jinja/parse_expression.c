/* Recursive descent, from the loosest binding to the tightest:
 *
 *     if else    or    and    not    == < in    + -    ~    * / // %    **    | is    sign    . [] () */
#include "base/alloc.h"
#include "engine/text/jinja/parser.h"

/* ---- Tokens and nodes ---- */

static mrj_value advance(mrj_parser *parser) {
    const mrj_token *token = parser->token;
    parser->run->line = token->line;
    parser->token = token->next;
    return token->value;
}

static _Noreturn void unexpected(mrj_parser *parser, const char *quote, const char *wanted) {
    parser->run->line = parser->token->line;
    mrj_fail(parser->run, "expected %s%s%s, but found \"%.*s\"", quote, wanted, quote,
             MRJ_QUOTE(parser->token->spelling));
}

bool mrj_token_is(const mrj_token *token, const char *word) {
    return (token->kind == MRJ_TOKEN_NAME || token->kind == MRJ_TOKEN_SYMBOL) &&
           mr_str_is(token->spelling, word);
}

bool mrj_accept(mrj_parser *parser, const char *word) {
    if (!mrj_token_is(parser->token, word)) return false;
    advance(parser);
    return true;
}

void mrj_expect(mrj_parser *parser, const char *word) {
    if (!mrj_accept(parser, word)) unexpected(parser, "\"", word);
}

mrj_value mrj_expect_kind(mrj_parser *parser, mrj_token_kind kind, const char *what) {
    if (parser->token->kind != kind) unexpected(parser, "", what);
    return advance(parser);
}

mrj_node *mrj_new_node(mrj_parser *parser, mrj_node_kind kind, mrj_node *a) {
    mrj_node *node = mrj_alloc(parser->run, 1, sizeof *node);
    *node = (mrj_node){.kind = kind, .line = parser->run->line, .a = a};
    return node;
}

mrj_node *mrj_new_leaf(mrj_parser *parser, mrj_node_kind kind, mrj_value value) {
    mrj_node *node = mrj_new_node(parser, kind, NULL);
    node->value = value;
    return node;
}

mrj_node **mrj_append(mrj_node **tail, mrj_node *node) {
    *tail = node;
    return &node->next;
}

bool mrj_list_goes_on(mrj_parser *parser, bool is_first, const char *close) {
    if (is_first || mrj_accept(parser, ",")) return !mrj_accept(parser, close);
    mrj_expect(parser, close);
    return false;
}

/* ---- Operands ---- */

static mrj_node *parse_collection(mrj_parser *parser, mrj_node_kind kind, const char *close) {
    mrj_node *node = mrj_new_node(parser, kind, NULL);
    for (mrj_node **tail = &node->a; mrj_list_goes_on(parser, !node->a, close);) {
        tail = mrj_append(tail, mrj_parse_expression(parser));
        if (kind != MRJ_NODE_DICT) continue;
        mrj_expect(parser, ":");
        tail = mrj_append(tail, mrj_parse_expression(parser));
    }
    return node;
}

static mrj_node *parse_name(mrj_parser *parser) {
    mrj_value name = mrj_expect_kind(parser, MRJ_TOKEN_NAME, "a value"), constant = {0};
    if (mrj_is_named(name, "true") || mrj_is_named(name, "True")) constant = mrj_bool(true);
    if (mrj_is_named(name, "false") || mrj_is_named(name, "False")) constant = mrj_bool(false);
    if (mrj_is_named(name, "none") || mrj_is_named(name, "None")) constant = mrj_none();
    if (constant.kind == MRJ_ABSENT) return mrj_new_leaf(parser, MRJ_NODE_NAME, name);
    return mrj_new_leaf(parser, MRJ_NODE_LITERAL, constant);
}

static mrj_node *parse_primary(mrj_parser *parser) {
    if (parser->token->kind == MRJ_TOKEN_NUMBER)
        return mrj_new_leaf(parser, MRJ_NODE_LITERAL, advance(parser));
    if (parser->token->kind == MRJ_TOKEN_STRING) {
        mrj_writer text = {0};
        while (parser->token->kind == MRJ_TOKEN_STRING) mrj_write(parser->run, &text, advance(parser).text);
        return mrj_new_leaf(parser, MRJ_NODE_LITERAL, mrj_string(mrj_written(&text)));
    }
    if (mrj_accept(parser, "[")) return parse_collection(parser, MRJ_NODE_LIST, "]");
    if (mrj_accept(parser, "{")) return parse_collection(parser, MRJ_NODE_DICT, "}");
    if (!mrj_accept(parser, "(")) return parse_name(parser);
    if (mrj_accept(parser, ")")) return mrj_new_node(parser, MRJ_NODE_TUPLE, NULL);
    mrj_node *node = mrj_parse_tuple(parser, mrj_parse_expression);
    mrj_expect(parser, ")");
    return node;
}

/* After the opening parenthesis. */
static mrj_node *parse_arguments(mrj_parser *parser, mrj_node *call) {
    mrj_node **positional = &call->b, **named = &call->c;
    while (mrj_list_goes_on(parser, !call->b && !call->c, ")")) {
        if (mrj_accept(parser, "*") || mrj_accept(parser, "**")) {
            mrj_fail(parser->run, "unpacking arguments with * or ** is not supported");
        }
        if (parser->token->kind == MRJ_TOKEN_NAME && mrj_token_is(parser->token->next, "=")) {
            named = mrj_append(named, mrj_new_leaf(parser, MRJ_NODE_LITERAL, advance(parser)));
            advance(parser);
            named = mrj_append(named, mrj_parse_expression(parser));
        } else {
            if (call->c) unexpected(parser, "", "a named argument");
            positional = mrj_append(positional, mrj_parse_expression(parser));
        }
    }
    return call;
}

static mrj_node *parse_bound(mrj_parser *parser) {
    return mrj_token_is(parser->token, ":") || mrj_token_is(parser->token, "]")
               ? NULL
               : mrj_parse_expression(parser);
}

static mrj_node *parse_subscript(mrj_parser *parser, mrj_node *of) {
    mrj_node *node = mrj_new_node(parser, MRJ_NODE_ITEM, of);
    if (!mrj_token_is(parser->token, ":")) node->b = mrj_parse_expression(parser);
    if (mrj_accept(parser, ":")) {
        node->kind = MRJ_NODE_SLICE;
        node->c = parse_bound(parser);
        if (mrj_accept(parser, ":")) node->d = parse_bound(parser);
    }
    mrj_expect(parser, "]");
    return node;
}

static mrj_node *parse_attribute(mrj_parser *parser, mrj_node *of) {
    mrj_node *node = mrj_new_node(parser, MRJ_NODE_ATTRIBUTE, of);
    bool is_index = parser->token->value.kind == MRJ_INT;
    node->value = is_index ? advance(parser) : mrj_expect_kind(parser, MRJ_TOKEN_NAME, "an attribute's name");
    return node;
}

static mrj_node *parse_postfix(mrj_parser *parser, mrj_node *node) {
    for (;;) {
        if (mrj_accept(parser, ".")) {
            node = parse_attribute(parser, node);
        } else if (mrj_accept(parser, "[")) {
            node = parse_subscript(parser, node);
        } else if (mrj_accept(parser, "(")) {
            node = parse_arguments(parser, mrj_new_node(parser, MRJ_NODE_CALL, node));
        } else {
            return node;
        }
    }
}

static mrj_node *parse_signed(mrj_parser *parser) {
    bool negative = mrj_accept(parser, "-");
    if (!negative && !mrj_accept(parser, "+")) return parse_postfix(parser, parse_primary(parser));
    mrj_enter(parser->run);
    mrj_node *node = mrj_new_node(parser, MRJ_NODE_SIGN, parse_signed(parser));
    node->value = mrj_int(negative ? -1 : 1);
    mrj_leave(parser->run);
    return node;
}

/* ---- Filters and tests ---- */

mrj_node *mrj_parse_filter(mrj_parser *parser, mrj_node *input) {
    mrj_node *node = mrj_new_node(parser, MRJ_NODE_FILTER, input);
    node->value = mrj_expect_kind(parser, MRJ_TOKEN_NAME, "a filter's name");
    return mrj_accept(parser, "(") ? parse_arguments(parser, node) : node;
}

/* A test may take one argument without parentheses: x is divisibleby 3. */
static bool starts_test_argument(const mrj_token *token) {
    if (token->kind == MRJ_TOKEN_NAME) {
        return !mrj_token_is(token, "else") && !mrj_token_is(token, "or") && !mrj_token_is(token, "and");
    }
    return token->kind == MRJ_TOKEN_STRING || token->kind == MRJ_TOKEN_NUMBER || mrj_token_is(token, "[") ||
           mrj_token_is(token, "{");
}

static mrj_node *parse_test(mrj_parser *parser, mrj_node *input) {
    bool negated = mrj_accept(parser, "not");
    mrj_node *node = mrj_new_node(parser, MRJ_NODE_TEST, input);
    node->value = mrj_expect_kind(parser, MRJ_TOKEN_NAME, "a test's name");
    if (mrj_accept(parser, "(")) {
        parse_arguments(parser, node);
    } else if (starts_test_argument(parser->token)) {
        node->b = parse_postfix(parser, parse_primary(parser));
    }
    return negated ? mrj_new_node(parser, MRJ_NODE_NOT, node) : node;
}

static mrj_node *parse_filtered(mrj_parser *parser) {
    mrj_node *node = parse_signed(parser);
    for (;;) {
        if (mrj_accept(parser, "|")) {
            node = mrj_parse_filter(parser, node);
        } else if (mrj_accept(parser, "is")) {
            node = parse_test(parser, node);
        } else {
            return node;
        }
    }
}

/* ---- Operators ---- */

enum { COMPARISON, SUM, CONCATENATION, PRODUCT, POWER };

static bool accept_operator(mrj_parser *parser, int level, mrj_operator *op) {
    static const struct {
        const char *word;
        int level;
    } operators[] = {
        [MRJ_ADD] = {"+", SUM},
        [MRJ_SUBTRACT] = {"-", SUM},
        [MRJ_MULTIPLY] = {"*", PRODUCT},
        [MRJ_DIVIDE] = {"/", PRODUCT},
        [MRJ_FLOOR_DIVIDE] = {"//", PRODUCT},
        [MRJ_MODULO] = {"%", PRODUCT},
        [MRJ_POWER] = {"**", POWER},
        [MRJ_CONCATENATE] = {"~", CONCATENATION},
        [MRJ_EQUAL] = {"==", COMPARISON},
        [MRJ_NOT_EQUAL] = {"!=", COMPARISON},
        [MRJ_LESS] = {"<", COMPARISON},
        [MRJ_LESS_OR_EQUAL] = {"<=", COMPARISON},
        [MRJ_GREATER] = {">", COMPARISON},
        [MRJ_GREATER_OR_EQUAL] = {">=", COMPARISON},
        [MRJ_IN] = {"in", COMPARISON},
        [MRJ_NOT_IN] = {"not", COMPARISON},
    };
    for (size_t i = 0; i < MR_COUNT(operators); i++) {
        if (operators[i].level != level || !mrj_accept(parser, operators[i].word)) continue;
        *op = (mrj_operator)i;
        if (*op == MRJ_NOT_IN) mrj_expect(parser, "in");
        return true;
    }
    return false;
}

static mrj_node *parse_binary(mrj_parser *parser, int level) {
    if (level > POWER) return parse_filtered(parser);
    mrj_node *node = parse_binary(parser, level + 1);
    for (mrj_operator op = MRJ_ADD; accept_operator(parser, level, &op);) {
        node = mrj_new_node(parser, MRJ_NODE_BINARY, node);
        node->op = op;
        node->b = parse_binary(parser, level + 1);
    }
    return node;
}

static mrj_node *parse_comparison(mrj_parser *parser) {
    mrj_node *first = parse_binary(parser, SUM), *links = NULL, **tail = &links;
    for (mrj_operator op = MRJ_EQUAL; accept_operator(parser, COMPARISON, &op);) {
        mrj_node *link = mrj_new_node(parser, MRJ_NODE_COMPARE, parse_binary(parser, SUM));
        link->op = op;
        tail = mrj_append(tail, link);
    }
    if (!links) return first;
    mrj_node *node = mrj_new_node(parser, MRJ_NODE_COMPARE, first);
    node->b = links;
    return node;
}

static mrj_node *parse_not(mrj_parser *parser) {
    mrj_enter(parser->run);
    mrj_node *node = mrj_accept(parser, "not") ? mrj_new_node(parser, MRJ_NODE_NOT, parse_not(parser))
                                               : parse_comparison(parser);
    mrj_leave(parser->run);
    return node;
}

static mrj_node *parse_and(mrj_parser *parser) {
    mrj_node *node = parse_not(parser);
    while (mrj_accept(parser, "and")) {
        node = mrj_new_node(parser, MRJ_NODE_AND, node);
        node->b = parse_not(parser);
    }
    return node;
}

mrj_node *mrj_parse_unconditional(mrj_parser *parser) {
    mrj_node *node = parse_and(parser);
    while (mrj_accept(parser, "or")) {
        node = mrj_new_node(parser, MRJ_NODE_OR, node);
        node->b = parse_and(parser);
    }
    return node;
}

mrj_node *mrj_parse_expression(mrj_parser *parser) {
    mrj_enter(parser->run);
    mrj_node *node = mrj_parse_unconditional(parser);
    while (mrj_accept(parser, "if")) {
        mrj_node *chosen = node;
        node = mrj_new_node(parser, MRJ_NODE_CONDITIONAL, mrj_parse_unconditional(parser));
        node->b = chosen;
        if (mrj_accept(parser, "else")) node->c = mrj_parse_expression(parser);
    }
    mrj_leave(parser->run);
    return node;
}

mrj_node *mrj_parse_tuple(mrj_parser *parser, mrj_node *(*parse_item)(mrj_parser *parser)) {
    mrj_node *first = parse_item(parser), **tail = &first->next;
    if (!mrj_token_is(parser->token, ",")) return first;
    while (mrj_accept(parser, ",") && parser->token->kind != MRJ_TOKEN_CLOSE &&
           !mrj_token_is(parser->token, ")")) {
        tail = mrj_append(tail, parse_item(parser));
    }
    return mrj_new_node(parser, MRJ_NODE_TUPLE, first);
}
