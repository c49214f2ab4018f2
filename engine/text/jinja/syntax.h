/* The syntax tree. It never changes once parsed. */
#pragma once

#include "engine/text/jinja/operators.h"

/* Each line says what a node's fields hold. A list is its first node, and goes on through `next`. */
typedef enum {
    MRJ_NODE_LITERAL,     /* value */
    MRJ_NODE_NAME,        /* value; in a macro's parameters, a is the default */
    MRJ_NODE_LIST,        /* [a...] */
    MRJ_NODE_TUPLE,       /* (a...) */
    MRJ_NODE_DICT,        /* {a...}: key, value, key, value */
    MRJ_NODE_ATTRIBUTE,   /* a.value */
    MRJ_NODE_ITEM,        /* a[b] */
    MRJ_NODE_SLICE,       /* a[b:c:d] */
    MRJ_NODE_CALL,        /* a(b..., c...), where c is name, value, name, value */
    MRJ_NODE_FILTER,      /* a | value(b..., c...) */
    MRJ_NODE_TEST,        /* a is value(b..., c...) */
    MRJ_NODE_BINARY,      /* a op b */
    MRJ_NODE_COMPARE,     /* a, then each of b... as its own op and a: x < y <= z */
    MRJ_NODE_SIGN,        /* -a or +a, where value is -1 or 1 */
    MRJ_NODE_NOT,         /* not a */
    MRJ_NODE_AND,         /* a and b */
    MRJ_NODE_OR,          /* a or b */
    MRJ_NODE_CONDITIONAL, /* b if a else c */
    MRJ_NODE_CAPTURE,     /* the output of the statements a... */

    MRJ_NODE_OUTPUT, /* {{ a }}, or plain text */
    MRJ_NODE_IF,     /* if a: b... else: c... */
    MRJ_NODE_FOR,    /* for a in b if c: d... else: e... */
    MRJ_NODE_SET,    /* set a = b */
    MRJ_NODE_MACRO,  /* macro value(a...): b... */
    MRJ_NODE_BREAK,
    MRJ_NODE_CONTINUE,
} mrj_node_kind;

typedef struct mrj_node {
    mrj_node_kind kind;
    mrj_operator op;
    int line;
    mrj_value value;
    struct mrj_node *a, *b, *c, *d, *e, *next;
} mrj_node;

/* The template's statements, in the run's memory. NULL for an empty template. */
const mrj_node *mrj_parse(mrj_run *run, mr_str source);
