#include "schemas/scan.h"

enum { END = -1 };

static int peek(const mr_scan *scan) {
    return scan->at < scan->text.size ? (unsigned char)scan->text.data[scan->at] : END;
}

static bool is_space(int c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static void skip_space(mr_scan *scan) {
    while (is_space(peek(scan))) scan->at++;
}

static bool take(mr_scan *scan, int c) {
    skip_space(scan);
    if (peek(scan) != c) return false;
    scan->at++;
    return true;
}

static bool skip_string(mr_scan *scan) {
    for (scan->at++; peek(scan) != END; scan->at++) {
        if (peek(scan) == '"') return take(scan, '"');
        if (peek(scan) == '\\') scan->at++;
    }
    return false;
}

static bool skip_nest(mr_scan *scan, mr_json_span *span) {
    size_t depth = 0;
    do {
        int c = peek(scan);
        if (c == END) return false;
        if (c == '"') {
            if (!skip_string(scan)) return false;
            continue;
        }
        scan->at++;
        if (c == '{' || c == '[' || c == ',') span->n_values++;
        if (c == '{' || c == '[') depth++;
        if (c == '}' || c == ']') depth--;
        if (depth > span->depth) span->depth = depth;
    } while (depth);
    return true;
}

static bool skip_word(mr_scan *scan) {
    size_t start = scan->at;
    for (int c = peek(scan); c != END && c != ',' && c != '}' && !is_space(c); c = peek(scan)) scan->at++;
    return scan->at > start;
}

static bool take_value(mr_scan *scan, mr_json_span *span) {
    skip_space(scan);
    size_t start = scan->at;
    int c = peek(scan);
    *span = (mr_json_span){0};
    bool whole = false;
    if (c == '"') {
        whole = skip_string(scan);
    } else if (c == '{' || c == '[') {
        whole = skip_nest(scan, span);
    } else {
        whole = skip_word(scan);
    }
    if (whole) span->text = (mr_str){scan->text.data + start, scan->at - start};
    return whole;
}

static bool expected(mr_scan *scan, const char *what, mr_error *err) {
    scan->broken = true;
    if (peek(scan) == END) {
        return mr_fail(err, MR_BAD_JOB,
                       "the JSON ends before its object closes: it was cut off, spans several lines, or "
                       "lacks a quote or a bracket");
    }
    return mr_fail(err, MR_BAD_JOB, "invalid JSON at byte %zu: expected %s", scan->at, what);
}

static bool finish(mr_scan *scan, mr_error *err) {
    skip_space(scan);
    return peek(scan) != END && expected(scan, "nothing more after the object", err);
}

bool mr_scan_next(mr_scan *scan, mr_error *err) {
    bool first = scan->at == 0;
    if (first && !take(scan, '{')) return expected(scan, "an object", err);
    if (take(scan, '}')) return finish(scan, err);
    if (!first && !take(scan, ',')) return expected(scan, "',' or '}'", err);
    skip_space(scan);
    if (peek(scan) != '"' || !take_value(scan, &scan->key)) {
        return expected(scan, "a field's name in double quotes", err);
    }
    if (!take(scan, ':')) return expected(scan, "':'", err);
    if (!take_value(scan, &scan->value)) return expected(scan, "a value", err);
    /* A number that runs to the end of the text may have lost digits. */
    bool cut = peek(scan) == END && scan->value.depth == 0 && scan->value.text.data[0] != '"';
    return !cut || expected(scan, "'}'", err);
}

bool mr_scan_is_one_value(mr_str text) {
    mr_scan scan = {.text = text};
    if (!take_value(&scan, &scan.value)) return false;
    skip_space(&scan);
    return peek(&scan) == END;
}

mr_json_span mr_scan_measure(mr_str text) {
    mr_scan scan = {.text = text};
    take_value(&scan, &scan.value);
    scan.value.text = text;
    return scan.value;
}

void mr_scan_compact(mr_buf *out, mr_str text) {
    mr_scan scan = {.text = text};
    for (skip_space(&scan); peek(&scan) != END; skip_space(&scan)) {
        size_t start = scan.at;
        while (peek(&scan) != END && !is_space(peek(&scan))) {
            if (peek(&scan) != '"') {
                scan.at++;
            } else if (!skip_string(&scan)) {
                return;
            }
        }
        mr_buf_add(out, text.data + start, scan.at - start);
    }
}
