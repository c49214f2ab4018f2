/* The parts of a value. As in Jinja, a part that is not there is undefined, and taking a part of something
 * undefined is an error. */
#pragma once

#include "engine/text/jinja/value.h"

/* value.name: a method first, and else an item. */
mrj_value mrj_attribute(mrj_run *run, mrj_value value, mrj_value name);

/* value[key]: an item first, and else a method. A string's items are its characters. */
mrj_value mrj_item(mrj_run *run, mrj_value value, mrj_value key);

/* value[start:stop:step]. Each bound may be none or absent. */
mrj_value mrj_slice(mrj_run *run, mrj_value value, mrj_value start, mrj_value stop, mrj_value step);
