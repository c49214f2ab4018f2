#include "engine/text/jinja/loop.h"

const mrj_value *mrj_loop_item(mrj_run *run, mrj_loop *loop, size_t index) {
    if (!loop->accepts) loop->accepted = loop->source;
    while (loop->accepts && loop->accepted.count <= index && loop->n_tested < loop->source.count) {
        mrj_value item = loop->source.at[loop->n_tested++];
        if (loop->accepts(run, loop, item)) mrj_push(run, &loop->accepted, item);
    }
    return index < loop->accepted.count ? &loop->accepted.at[index] : NULL;
}

static int64_t length_of(mrj_run *run, mrj_loop *loop) {
    mrj_loop_item(run, loop, SIZE_MAX);
    return (int64_t)loop->accepted.count;
}

mrj_value mrj_loop_attribute(mrj_run *run, mrj_loop *loop, mrj_value name) {
    int64_t index = (int64_t)loop->index;
    if (mrj_is_named(name, "index0")) return mrj_int(index);
    if (mrj_is_named(name, "index")) return mrj_int(index + 1);
    if (mrj_is_named(name, "first")) return mrj_bool(index == 0);
    if (mrj_is_named(name, "last")) return mrj_bool(!mrj_loop_item(run, loop, loop->index + 1));
    if (mrj_is_named(name, "length")) return mrj_int(length_of(run, loop));
    if (mrj_is_named(name, "revindex")) return mrj_int(length_of(run, loop) - index);
    if (mrj_is_named(name, "revindex0")) return mrj_int(length_of(run, loop) - index - 1);
    if (mrj_is_named(name, "depth")) return mrj_int(1);
    if (mrj_is_named(name, "depth0")) return mrj_int(0);
    const mrj_value *item = NULL;
    if (mrj_is_named(name, "previtem") && index > 0) item = mrj_loop_item(run, loop, loop->index - 1);
    if (mrj_is_named(name, "nextitem")) item = mrj_loop_item(run, loop, loop->index + 1);
    return item ? *item : mrj_undefined(name.text);
}
