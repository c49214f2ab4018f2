#include "engine/text/grammar/matcher.h"

#include <string.h>

#include "base/alloc.h"

typedef enum {
    BEFORE_ANSWER,
    AFTER_ANSWER,
    DONE, /* the next byte is for the frame that waits */
    IN_LITERAL,
    IN_STRING,
    IN_FORMAT,
    IN_NUMBER,
    /* In an array or an object */
    OPENED,
    AFTER_COMMA,
    AFTER_VALUE,
    IN_KEY,
    AFTER_KEY,
    AFTER_COLON,
} frame_phase;

/* The literals from `first` to `end`, which all begin with the `size` bytes read. */
typedef struct {
    int32_t first, end;
    uint32_t size;
} literal_run;

struct mr_frame {
    int32_t parent, shape;
    uint32_t count; /* an array's items so far; an object's next property */
    uint8_t phase;
    uint8_t gap; /* bytes of white space just read, or GAP_FULL */
    union {
        struct {
            literal_run run; /* in a string that is a further key: the properties that it might yet spell */
            mr_string string;
        };
        int32_t value; /* after a key: its shape */
        mr_formatted formatted;
        mr_number number;
    };
};

enum { GAP_FULL = 1 + MR_MAX_JSON_INDENT };

/* One byte's work. */
typedef struct {
    mr_matcher *matcher;
    const mr_shape *shapes;
    mr_place *to;
    uint8_t byte;
    int32_t *resumed; /* frames that have had this byte, so that readings which meet again become one */
    int n_resumed;
} step;

static void append(mr_matcher *matcher, mr_place *place, const mr_frame *frame) {
    if (place->end == matcher->readings_capacity)
        matcher->readings =
            mr_grow(matcher->readings, &matcher->readings_capacity, place->end + 1, sizeof *frame);
    matcher->readings[place->end++] = *frame;
}

/* Any one reading leads to a valid answer, so those past the limit can be left. */
static void keep(const step *s, mr_frame frame, frame_phase phase) {
    frame.phase = (uint8_t)phase;
    frame.gap = 0;
    if (s->to->end - s->to->first < MR_MAX_SCHEMA_ALTERNATIVES) append(s->matcher, s->to, &frame);
}

static int32_t suspend(const step *s, mr_frame frame, frame_phase phase) {
    mr_matcher *matcher = s->matcher;
    frame.phase = (uint8_t)phase;
    frame.gap = 0;
    matcher->waiting =
        mr_grow(matcher->waiting, &matcher->waiting_capacity, s->to->n_waiting + 1, sizeof frame);
    matcher->waiting[s->to->n_waiting] = frame;
    return (int32_t)s->to->n_waiting++;
}

/* A gap is one space, or a line break and an indent. True if the byte is white space, fitting or not. */
static bool take_space(const step *s, mr_frame frame) {
    if (s->byte != ' ' && s->byte != '\n' && s->byte != '\t') return false;
    if (frame.gap == GAP_FULL || s->byte == (frame.gap ? '\n' : '\t')) return true;
    frame.gap = !frame.gap && s->byte == ' ' ? GAP_FULL : frame.gap + 1;
    if (s->to->end - s->to->first < MR_MAX_SCHEMA_ALTERNATIVES) append(s->matcher, s->to, &frame);
    return true;
}

/* The first literal of the run whose next byte is `byte` or higher. One that has ended has a NUL there. */
static int32_t first_from(const mr_shape *shape, literal_run run, int byte) {
    while (run.first < run.end) {
        int32_t middle = run.first + (run.end - run.first) / 2;
        if ((uint8_t)shape->literals[middle].text.data[run.size] < byte) {
            run.first = middle + 1;
        } else {
            run.end = middle;
        }
    }
    return run.first;
}

static bool narrow(const mr_shape *shape, literal_run *run, uint8_t byte) {
    run->first = first_from(shape, *run, MR_MAX(byte, 1));
    run->end = first_from(shape, *run, byte + 1);
    run->size++;
    return run->first < run->end;
}

static bool run_is_whole(const mr_shape *shape, literal_run run) {
    return shape->literals[run.first].text.size == run.size;
}

/* A further key may not spell a property. Escapes could, so it has none while it still might. */
static void step_string(const step *s, mr_frame frame) {
    bool might_be_property = frame.run.first < frame.run.end;
    bool still_might = might_be_property && narrow(&s->shapes[frame.shape], &frame.run, s->byte);
    if (s->byte == '"' && mr_string_may_close(&frame.string)) {
        if (!still_might) keep(s, frame, DONE);
    } else if (!(might_be_property && s->byte == '\\') && mr_string_step(&frame.string, s->byte)) {
        keep(s, frame, IN_STRING);
    }
}

static void step_scalar(const step *s, mr_frame frame) {
    const mr_shape *shape = &s->shapes[frame.shape];
    if (shape->kind == MR_SHAPE_LITERALS) {
        if (narrow(shape, &frame.run, s->byte)) keep(s, frame, IN_LITERAL);
    } else if (shape->kind == MR_SHAPE_NUMBER) {
        if (mr_number_step(&frame.number, &shape->range, s->byte)) keep(s, frame, IN_NUMBER);
    } else if (mr_formatted_step(&frame.formatted, shape->layout, s->byte)) {
        keep(s, frame, shape->layout[frame.formatted.at] ? IN_FORMAT : DONE);
    }
}

static void begin_shape(const step *s, int32_t index, int32_t parent) {
    const mr_shape *shape = &s->shapes[index];
    mr_frame frame = {.parent = parent, .shape = index, .run.end = shape->n_literals};
    switch (shape->kind) {
    case MR_SHAPE_STRING:
        frame.string = (mr_string){.needed = shape->min, .room = shape->max};
        if (s->byte == '"') keep(s, frame, IN_STRING);
        return;
    case MR_SHAPE_ARRAY:
    case MR_SHAPE_OBJECT:
        if (s->byte == (shape->kind == MR_SHAPE_ARRAY ? '[' : '{')) keep(s, frame, OPENED);
        return;
    case MR_SHAPE_FORMAT: frame.formatted = (mr_formatted){0}; break;
    case MR_SHAPE_NUMBER: frame.number = (mr_number){0}; break;
    default: break;
    }
    step_scalar(s, frame);
}

static void begin_value(const step *s, int32_t index, mr_frame waiter, frame_phase after) {
    const mr_shape *choice = &s->shapes[index];
    int32_t parent = suspend(s, waiter, after);
    for (int32_t i = 0; i < choice->n_members; i++) begin_shape(s, choice->members[i].shape, parent);
}

static int32_t next_required(const mr_shape *object, uint32_t from) {
    return from < (uint32_t)object->n_members ? object->members[from].next_required : object->n_members;
}

/* The key may skip optional properties, but no required one. */
static void step_key(const step *s, mr_frame frame) {
    const mr_shape *object = &s->shapes[frame.shape];
    if (!narrow(object, &frame.run, s->byte)) return;
    int32_t last = next_required(object, frame.count);
    for (int32_t i = frame.run.first; i < frame.run.end; i++) {
        int32_t member = object->literals[i].member, value = object->members[member].shape;
        if ((uint32_t)member < frame.count || member > last || !s->shapes[value].is_possible) continue;
        bool is_whole = run_is_whole(object, frame.run);
        if (is_whole) {
            frame.count = (uint32_t)member + 1;
            frame.value = value;
        }
        keep(s, frame, is_whole ? AFTER_KEY : IN_KEY);
        return;
    }
}

static void begin_key(const step *s, mr_frame frame) {
    const mr_shape *object = &s->shapes[frame.shape];
    if (s->byte != '"') return;
    frame.run = (literal_run){.end = object->n_literals};
    step_key(s, frame);
    if (object->rest == MR_NO_SHAPE || next_required(object, frame.count) < object->n_members) return;
    frame.count = (uint32_t)object->n_members;
    frame.value = object->rest;
    mr_frame key = {.parent = suspend(s, frame, AFTER_KEY), .shape = frame.shape};
    key.run = (literal_run){.end = object->n_literals, .size = 1};
    key.string = (mr_string){.room = MR_UNBOUNDED};
    keep(s, key, IN_STRING);
}

/* White space comes only where more than a comma can follow it. */
static void step_between(const step *s, mr_frame frame) {
    const mr_shape *shape = &s->shapes[frame.shape];
    bool is_array = shape->kind == MR_SHAPE_ARRAY;
    bool has_more = frame.count < shape->max || (!is_array && shape->rest != MR_NO_SHAPE);
    bool may_close =
        frame.phase != AFTER_COMMA &&
        (is_array ? frame.count >= shape->min : next_required(shape, frame.count) == shape->n_members);
    if ((may_close || frame.phase != AFTER_VALUE) && take_space(s, frame)) return;
    if (s->byte == (is_array ? ']' : '}')) {
        if (may_close) keep(s, frame, DONE);
    } else if (frame.phase == AFTER_VALUE) {
        if (s->byte == ',' && has_more && !frame.gap) keep(s, frame, AFTER_COMMA);
    } else if (has_more && is_array) {
        uint32_t item = frame.count++;
        begin_value(s, item < (uint32_t)shape->n_members ? shape->members[item].shape : shape->rest, frame,
                    AFTER_VALUE);
    } else if (has_more) {
        begin_key(s, frame);
    }
}

static void step_frame(const step *s, mr_frame frame) {
    switch (frame.phase) {
    case BEFORE_ANSWER:
        if (!take_space(s, frame)) begin_value(s, 0, frame, AFTER_ANSWER);
        return;
    case IN_LITERAL:
    case IN_FORMAT:
    case IN_NUMBER: step_scalar(s, frame); return;
    case IN_STRING: step_string(s, frame); return;
    case OPENED:
    case AFTER_COMMA:
    case AFTER_VALUE: step_between(s, frame); return;
    case IN_KEY: step_key(s, frame); return;
    case AFTER_KEY:
        if (s->byte == ':') keep(s, frame, AFTER_COLON);
        return;
    case AFTER_COLON:
        if (!take_space(s, frame)) begin_value(s, frame.value, frame, AFTER_VALUE);
        return;
    default: return;
    }
}

static bool may_end(const mr_shape *shapes, const mr_frame *frame) {
    if (frame->phase == IN_LITERAL) return run_is_whole(&shapes[frame->shape], frame->run);
    if (frame->phase == IN_NUMBER) return mr_number_is_whole(&frame->number, &shapes[frame->shape].range);
    return frame->phase == DONE;
}

static void resume(step *s, int32_t index) {
    for (int i = 0; i < s->n_resumed; i++) {
        if (s->resumed[i] == index) return;
    }
    s->resumed[s->n_resumed++] = index;
    step_frame(s, s->matcher->waiting[index]);
}

bool mr_matcher_step(mr_matcher *matcher, mr_place from, uint8_t byte, mr_place *to) {
    int32_t resumed[MR_MAX_SCHEMA_ALTERNATIVES];
    *to = (mr_place){from.end, from.end, from.n_waiting};
    step s = {matcher, matcher->shapes->all, to, byte, resumed, 0};
    for (size_t i = from.first; i < from.end; i++) {
        mr_frame frame = matcher->readings[i];
        step_frame(&s, frame);
        if (may_end(s.shapes, &frame)) resume(&s, frame.parent);
    }
    return to->end > to->first;
}

void mr_matcher_move(mr_matcher *matcher, mr_place place) {
    matcher->here = (mr_place){0, place.end - place.first, place.n_waiting};
    memmove(matcher->readings, matcher->readings + place.first, matcher->here.end * sizeof(mr_frame));
}

bool mr_matcher_is_whole(const mr_matcher *matcher) {
    for (size_t i = 0; i < matcher->here.end; i++) {
        const mr_frame *frame = &matcher->readings[i];
        if (may_end(matcher->shapes->all, frame) && matcher->waiting[frame->parent].phase == AFTER_ANSWER)
            return true;
    }
    return false;
}

uint32_t mr_matcher_free_room(mr_matcher *matcher, mr_place *others) {
    *others = (mr_place){matcher->here.end, matcher->here.end, matcher->here.n_waiting};
    uint32_t room = 0;
    for (size_t i = 0; i < matcher->here.end; i++) {
        mr_frame frame = matcher->readings[i];
        if (frame.phase == IN_STRING && !frame.string.within) {
            room = MR_MAX(room, frame.string.room);
        } else {
            append(matcher, others, &frame);
        }
    }
    return room;
}

mr_matcher mr_matcher_start(const mr_shapes *shapes) {
    mr_matcher matcher = {.shapes = shapes};
    append(&matcher, &matcher.here, &(mr_frame){.phase = BEFORE_ANSWER});
    return matcher;
}

static mr_frame *copy_frames(const mr_frame *frames, size_t count) {
    return count ? memcpy(mr_alloc(count, sizeof *frames), frames, count * sizeof *frames) : NULL;
}

mr_matcher mr_matcher_copy(const mr_matcher *matcher) {
    mr_place here = matcher->here;
    return (mr_matcher){matcher->shapes,
                        copy_frames(matcher->readings, here.end),
                        copy_frames(matcher->waiting, here.n_waiting),
                        here.end,
                        here.n_waiting,
                        here};
}

void mr_matcher_free(mr_matcher *matcher) {
    free(matcher->readings);
    free(matcher->waiting);
}
