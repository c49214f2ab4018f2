/* Python's binary operators. Integers have 64 bits and floats are finite: past that is an error. */
#pragma once

#include "engine/text/jinja/value.h"

typedef enum {
    MRJ_ADD,
    MRJ_SUBTRACT,
    MRJ_MULTIPLY,
    MRJ_DIVIDE,
    MRJ_FLOOR_DIVIDE,
    MRJ_MODULO,
    MRJ_POWER,
    MRJ_CONCATENATE, /* Jinja's ~ */
    MRJ_EQUAL,
    MRJ_NOT_EQUAL,
    MRJ_LESS,
    MRJ_LESS_OR_EQUAL,
    MRJ_GREATER,
    MRJ_GREATER_OR_EQUAL,
    MRJ_IN,
    MRJ_NOT_IN,
} mrj_operator;

mrj_value mrj_operate(mrj_run *run, mrj_operator op, mrj_value a, mrj_value b);
