/* The evaluator: it walks the syntax tree. */
#pragma once

#include "engine/text/jinja/scope.h"
#include "engine/text/jinja/syntax.h"

mrj_value mrj_evaluate(mrj_run *run, mrj_scope *scope, const mrj_node *expression);

/* Runs a list of statements in `scope`, and returns what they print. */
mr_marked mrj_render(mrj_run *run, mrj_scope *scope, const mrj_node *statements);
