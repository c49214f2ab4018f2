#include "worker/client/input/columns.h"

#include <ctype.h>
#include <utf8proc.h>

#include "base/alloc.h"
#include "base/suggest.h"

enum { MOST_LISTED_BYTES = 400 };

static mr_str fold(const char *name) {
    char *text = (char *)utf8proc_NFKC_Casefold((const utf8proc_uint8_t *)name);
    if (!text) text = mr_strdup(""); /* it is not UTF-8 */
    size_t size = 0;
    for (const char *at = text; *at; at++) {
        if ((unsigned char)*at >= 0x80 || isalnum((unsigned char)*at)) text[size++] = *at;
    }
    return (mr_str){text, size};
}

static bool is_like(mr_str folded, const char *column) {
    mr_str other = fold(column);
    bool is_same = folded.size > 0 && mr_str_equal(folded, other);
    mr_str_free(&other);
    return is_same;
}

static void explain_absence(json_t *columns, const char *name, mr_error *err) {
    mr_suggestion near = {.typed = mr_str_of(name)};
    mr_buf all = {0};
    for (void *at = json_object_iter(columns); at; at = json_object_iter_next(columns, at)) {
        const char *column = json_object_iter_key(at);
        mr_suggest(&near, column);
        if (all.size < MOST_LISTED_BYTES) mr_buf_printf(&all, "%s\"%.64s\"", all.size ? ", " : "", column);
    }
    if (near.best) {
        mr_error_set(err, MR_BAD_USAGE, "there is no column \"%.64s\": did you mean \"%.64s\"?", name,
                     near.best);
    } else {
        mr_error_set(err, MR_BAD_USAGE, "there is no column \"%.64s\"%s%s%s", name, all.size ? ", only " : "",
                     mr_buf_str(&all).data, all.size < MOST_LISTED_BYTES ? "" : " and more");
    }
    mr_buf_free(&all);
}

static const char *find_alike(json_t *columns, const char *name, mr_error *err) {
    const char *first = NULL, *second = NULL;
    mr_str folded = fold(name);
    for (void *at = json_object_iter(columns); at && !second; at = json_object_iter_next(columns, at)) {
        if (is_like(folded, json_object_iter_key(at))) *(first ? &second : &first) = json_object_iter_key(at);
    }
    mr_str_free(&folded);
    if (!first) explain_absence(columns, name, err);
    if (!second) return first;
    mr_error_set(err, MR_BAD_INPUT, "\"%.64s\" could be the column \"%.64s\" or \"%.64s\": spell it exactly",
                 name, first, second);
    return NULL;
}

const char *mr_columns_find(json_t *columns, const char *name, mr_error *err) {
    const char *column = json_object_iter_key(json_object_iter_at(columns, name));
    if (!column) column = find_alike(columns, name, err);
    if (!column || !json_is_false(json_object_get(columns, column))) return column;
    mr_error_set(err, MR_BAD_INPUT, "two columns are named \"%.64s\": rename one", column);
    return NULL;
}
