#include "base/alloc.h"
#include "engine/text/jinja/parser.h"

static mrj_node *parse_statements(mrj_parser *parser);

static void close_tag(mrj_parser *parser) {
    mrj_expect_kind(parser, MRJ_TOKEN_CLOSE, "the end of the tag");
}

/* From the end of a tag up to the name of the tag that continues or ends its block. */
static mrj_node *parse_body(mrj_parser *parser, bool in_loop) {
    int line = parser->run->line;
    bool was_in_loop = parser->in_loop;
    mrj_accept(parser, ":");
    close_tag(parser);
    parser->in_loop = in_loop;
    mrj_node *body = parse_statements(parser);
    parser->in_loop = was_in_loop;
    if (parser->token->kind == MRJ_TOKEN_END) {
        parser->run->line = line;
        mrj_fail(parser->run, "a block is never ended");
    }
    parser->token = parser->token->next;
    return body;
}

static mrj_node *parse_if(mrj_parser *parser) {
    mrj_node *first = NULL, **otherwise = &first;
    do {
        mrj_node *node = mrj_new_node(parser, MRJ_NODE_IF, mrj_parse_tuple(parser, mrj_parse_unconditional));
        node->b = parse_body(parser, parser->in_loop);
        *otherwise = node;
        otherwise = &node->c;
    } while (mrj_accept(parser, "elif"));
    if (mrj_accept(parser, "else")) *otherwise = parse_body(parser, parser->in_loop);
    mrj_expect(parser, "endif");
    return first;
}

static mrj_node *parse_variable(mrj_parser *parser) {
    return mrj_new_leaf(parser, MRJ_NODE_NAME, mrj_expect_kind(parser, MRJ_TOKEN_NAME, "a variable's name"));
}

/* A variable, a namespace's attribute, or several of these in parentheses. */
static mrj_node *parse_target(mrj_parser *parser) {
    if (mrj_accept(parser, "(")) {
        mrj_enter(parser->run);
        mrj_node *targets = mrj_parse_tuple(parser, parse_target);
        mrj_leave(parser->run);
        mrj_expect(parser, ")");
        return targets;
    }
    mrj_node *node = parse_variable(parser);
    if (!mrj_accept(parser, ".")) return node;
    node = mrj_new_node(parser, MRJ_NODE_ATTRIBUTE, node);
    node->value = mrj_expect_kind(parser, MRJ_TOKEN_NAME, "an attribute's name");
    return node;
}

static mrj_node *parse_for(mrj_parser *parser) {
    mrj_node *node = mrj_new_node(parser, MRJ_NODE_FOR, mrj_parse_tuple(parser, parse_target));
    mrj_expect(parser, "in");
    node->b = mrj_parse_tuple(parser, mrj_parse_unconditional);
    if (mrj_accept(parser, "if")) node->c = mrj_parse_expression(parser);
    if (mrj_accept(parser, "recursive")) mrj_fail(parser->run, "a recursive loop is not supported");
    node->d = parse_body(parser, true);
    if (mrj_accept(parser, "else")) node->e = parse_body(parser, parser->in_loop);
    mrj_expect(parser, "endfor");
    return node;
}

/* Filters and then a block, as the expression that gives the block's filtered output. */
static mrj_node *parse_capture(mrj_parser *parser, bool starts_with_filter, const char *end) {
    mrj_node *capture = mrj_new_node(parser, MRJ_NODE_CAPTURE, NULL);
    mrj_node *node = starts_with_filter ? mrj_parse_filter(parser, capture) : capture;
    while (mrj_accept(parser, "|")) node = mrj_parse_filter(parser, node);
    capture->a = parse_body(parser, false);
    mrj_expect(parser, end);
    return node;
}

static mrj_node *parse_set(mrj_parser *parser) {
    mrj_node *node = mrj_new_node(parser, MRJ_NODE_SET, mrj_parse_tuple(parser, parse_target));
    node->b = mrj_accept(parser, "=") ? mrj_parse_tuple(parser, mrj_parse_expression)
                                      : parse_capture(parser, false, "endset");
    return node;
}

static mrj_node *parse_macro(mrj_parser *parser) {
    mrj_node *node = mrj_new_leaf(parser, MRJ_NODE_MACRO, mrj_expect_kind(parser, MRJ_TOKEN_NAME, "a name"));
    mrj_expect(parser, "(");
    for (mrj_node **tail = &node->a; mrj_list_goes_on(parser, !node->a, ")");) {
        mrj_node *parameter = parse_variable(parser);
        if (mrj_accept(parser, "=")) parameter->a = mrj_parse_expression(parser);
        tail = mrj_append(tail, parameter);
    }
    node->b = parse_body(parser, false);
    mrj_expect(parser, "endmacro");
    return node;
}

static mrj_node *parse_jump(mrj_parser *parser, mrj_node_kind kind) {
    if (!parser->in_loop) mrj_fail(parser->run, "break and continue must be directly in a loop");
    return mrj_new_node(parser, kind, NULL);
}

/* From a tag's name up to the closing delimiter of its last tag. */
static mrj_node *parse_tag(mrj_parser *parser) {
    if (mrj_accept(parser, "if")) return parse_if(parser);
    if (mrj_accept(parser, "for")) return parse_for(parser);
    if (mrj_accept(parser, "set")) return parse_set(parser);
    if (mrj_accept(parser, "macro")) return parse_macro(parser);
    if (mrj_accept(parser, "break")) return parse_jump(parser, MRJ_NODE_BREAK);
    if (mrj_accept(parser, "continue")) return parse_jump(parser, MRJ_NODE_CONTINUE);
    if (mrj_accept(parser, "filter")) {
        return mrj_new_node(parser, MRJ_NODE_OUTPUT, parse_capture(parser, true, "endfilter"));
    }
    if (mrj_accept(parser, "generation")) { /* Hugging Face's mark for training: it changes no text */
        return mrj_new_node(parser, MRJ_NODE_OUTPUT, parse_capture(parser, false, "endgeneration"));
    }
    mr_marked name = mrj_expect_kind(parser, MRJ_TOKEN_NAME, "a tag's name").text;
    mrj_fail(parser->run, "the tag \"%.*s\" is not supported", MRJ_QUOTE(name));
}

static mrj_node *parse_statement(mrj_parser *parser) {
    const mrj_token *token = parser->token;
    parser->run->line = token->line;
    parser->token = token->next;
    if (token->kind == MRJ_TOKEN_TEXT) {
        return mrj_new_node(parser, MRJ_NODE_OUTPUT, mrj_new_leaf(parser, MRJ_NODE_LITERAL, token->value));
    }
    mrj_node *node =
        token->kind == MRJ_TOKEN_TAG
            ? parse_tag(parser)
            : mrj_new_node(parser, MRJ_NODE_OUTPUT, mrj_parse_tuple(parser, mrj_parse_expression));
    close_tag(parser);
    return node;
}

static bool ends_statements(const mrj_token *token) {
    static const char *const names[] = {"elif",   "else",     "endif",     "endfor",
                                        "endset", "endmacro", "endfilter", "endgeneration"};
    for (size_t i = 0; token->kind == MRJ_TOKEN_TAG && i < MR_COUNT(names); i++) {
        if (mrj_token_is(token->next, names[i])) return true;
    }
    return token->kind == MRJ_TOKEN_END;
}

static mrj_node *parse_statements(mrj_parser *parser) {
    mrj_node *first = NULL, **tail = &first;
    mrj_enter(parser->run);
    while (!ends_statements(parser->token)) tail = mrj_append(tail, parse_statement(parser));
    mrj_leave(parser->run);
    return first;
}

const mrj_node *mrj_parse(mrj_run *run, mr_str source) {
    mrj_parser parser = {.run = run, .token = mrj_lex(run, source)};
    const mrj_node *statements = parse_statements(&parser);
    if (parser.token->kind == MRJ_TOKEN_END) return statements;
    run->line = parser.token->line;
    mrj_fail(run, "\"%.*s\" is not in a block", MRJ_QUOTE(parser.token->next->spelling));
}
