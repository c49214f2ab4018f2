#include "engine/text/jinja/lexer.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <utf8proc.h>

#include "base/alloc.h"
#include "engine/text/unicode.h"

typedef struct {
    mrj_run *run;
    mr_marked source; /* has a NUL after it, so that looking ahead needs no check */
    size_t at;
    size_t counted; /* run->line is the line of this byte */
    const mrj_token **tail;
} lexer;

/* Jinja reads every kind of line end as \n, and drops the last one. */
static mr_marked normalize_lines(mrj_run *run, mr_str source) {
    char *text = mrj_alloc(run, source.size + 1, 1);
    size_t size = 0;
    for (size_t i = 0; i < source.size; i++) {
        if (source.data[i] == '\n' && i > 0 && source.data[i - 1] == '\r') continue;
        text[size++] = (char)(source.data[i] == '\r' ? '\n' : source.data[i]);
    }
    if (size > 0 && text[size - 1] == '\n') text[--size] = '\0';
    return (mr_marked){text, NULL, size};
}

static const char *here(const lexer *lex) {
    return lex->source.data + lex->at;
}

static bool sees(const lexer *lex, const char *text) {
    return strncmp(here(lex), text, strlen(text)) == 0;
}

static void move_to(lexer *lex, size_t at) {
    lex->at = at;
    for (; lex->counted < at; lex->counted++) lex->run->line += lex->source.data[lex->counted] == '\n';
}

static void skip_spaces(lexer *lex) {
    mr_marked rest = mr_marked_slice(lex->source, lex->at, lex->source.size);
    move_to(lex, lex->source.size - mrj_strip(lex->run, rest, NULL, MRJ_LEFT).size);
}

/* Makes a token of the next `size` bytes. */
static mrj_token *emit(lexer *lex, mrj_token_kind kind, size_t size) {
    mrj_token *token = mrj_alloc(lex->run, 1, sizeof *token);
    mr_str spelling = {here(lex), size};
    *token = (mrj_token){kind, lex->run->line, spelling, mrj_string(mr_unmarked(spelling)), NULL};
    *lex->tail = token;
    lex->tail = &token->next;
    move_to(lex, lex->at + size);
    return token;
}

/* ---- Literals ---- */

/* Reads from `least` to `most` digits at *at. */
static int32_t read_code(const lexer *lex, size_t *at, int base, size_t least, size_t most) {
    char digits[sizeof "0010FFFF"] = "";
    size_t count = 0;
    for (; count < most; count++) {
        char digit = lex->source.data[*at + count];
        if (base == 8 ? digit < '0' || digit > '7' : !isxdigit((uint8_t)digit)) break;
        digits[count] = digit;
    }
    *at += count;
    long code = strtol(digits, NULL, base);
    if (count < least || code > INT32_MAX || !utf8proc_codepoint_valid((int32_t)code)) {
        mrj_fail(lex->run, "a string has an escape that is not a character");
    }
    return (int32_t)code;
}

/* Python's escapes. *at is after the backslash. Returns -1 for one that stands for nothing. */
static int32_t read_escape(const lexer *lex, size_t *at) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    char letter = lex->source.data[*at];
    if (letter >= '0' && letter <= '7') return read_code(lex, at, 8, 1, 3);
    if (!letter || !strchr("\\'\"abfnrtvxuUN\n", letter)) return '\\';
    ++*at;
    switch (letter) {
    case '\n': return -1;
    case 'x': return read_code(lex, at, 16, 2, 2);
    case 'u': return read_code(lex, at, 16, 4, 4);
    case 'U': return read_code(lex, at, 16, 8, 8);
    case 'N': mrj_fail(lex->run, "the escape \\N is not supported");
    default: return (uint8_t)meanings[strchr(letters, letter) - letters];
    }
}

static void lex_string(lexer *lex) {
    mrj_writer text = {0};
    size_t at = lex->at + 1;
    while (lex->source.data[at] != *here(lex)) {
        if (at == lex->source.size) mrj_fail(lex->run, "a string is never closed");
        int32_t code = mrj_next_char(lex->source, &at).code;
        if (code == '\\') code = read_escape(lex, &at);
        if (code >= 0) mrj_write_code(lex->run, &text, code, false);
    }
    emit(lex, MRJ_TOKEN_STRING, at + 1 - lex->at)->value = mrj_string(mrj_written(&text));
}

static const char *after_digits(const char *text) {
    while (isdigit((uint8_t)text[0]) || (text[0] == '_' && isdigit((uint8_t)text[1]))) text++;
    return text;
}

static void lex_number(lexer *lex) {
    const char *start = here(lex), *whole = after_digits(start), *end = whole;
    if (start[-1] != '.') { /* pair.0.1 takes two items */
        if (end[0] == '.' && isdigit((uint8_t)end[1])) end = after_digits(end + 1);
        if (end[0] == 'e' || end[0] == 'E') {
            const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
            if (isdigit((uint8_t)*exponent)) end = after_digits(exponent);
        }
    }
    char *digits = mrj_alloc(lex->run, (size_t)(end - start) + 1, 1);
    for (size_t from = 0, to = 0; start + from < end; from++) {
        if (start[from] != '_') digits[to++] = start[from];
    }
    errno = 0;
    mrj_value number = end == whole ? mrj_int(strtoll(digits, NULL, 10)) : mrj_float(strtod(digits, NULL));
    if (errno) mrj_fail(lex->run, "a number past 64 bits is not supported");
    emit(lex, MRJ_TOKEN_NUMBER, (size_t)(end - start))->value = number;
}

/* ---- Tags ---- */

/* Returns by how much it changes the count of open braces. */
static int lex_symbol(lexer *lex) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    size_t size = 1;
    for (size_t i = 0; i < MR_COUNT(pairs); i++) size += sees(lex, pairs[i]);
    char first = *here(lex);
    if (size == 1 && (!first || !strchr("+-*/%~[](){}<>=.:|,", first))) {
        size_t at = lex->at;
        mrj_char c = mrj_next_char(lex->source, &at);
        mrj_fail(lex->run, "the character \"%.*s\" was not expected", MRJ_QUOTE(c.text));
    }
    emit(lex, MRJ_TOKEN_SYMBOL, size);
    return (first == '{') - (first == '}');
}

/* What follows a closing delimiter. `marker` is the character before it. */
static void trim_after(lexer *lex, char marker, bool is_block) {
    if (marker == '-') {
        skip_spaces(lex);
    } else if (is_block && marker != '+' && *here(lex) == '\n') {
        move_to(lex, lex->at + 1);
    }
}

static bool lex_close(lexer *lex, bool is_block) {
    char marker = *here(lex);
    size_t size = marker == '-' || (is_block && marker == '+') ? 3 : 2;
    if (strncmp(here(lex) + size - 2, is_block ? "%}" : "}}", 2) != 0) return false;
    emit(lex, MRJ_TOKEN_CLOSE, size);
    trim_after(lex, marker, is_block);
    return true;
}

static bool is_in_names(int32_t code) {
    if (code <= INT8_MAX) return isalnum(code) || code == '_';
    return mr_unicode_class(code) == MR_CHAR_LETTER || mr_unicode_class(code) == MR_CHAR_NUMBER ||
           mr_unicode_is(code, MR_CHARS_MARK);
}

static size_t name_size(const lexer *lex) {
    mr_str rest = {here(lex), lex->source.size - lex->at};
    size_t size = 0;
    for (size_t next = 0; next < rest.size && is_in_names(mr_unicode_next(rest, &next));) size = next;
    return size;
}

static void lex_inside(lexer *lex, bool is_block) {
    int braces = 0;
    for (skip_spaces(lex); braces > 0 || !lex_close(lex, is_block); skip_spaces(lex)) {
        uint8_t first = (uint8_t)*here(lex);
        if (lex->at == lex->source.size) mrj_fail(lex->run, "a tag is never closed");
        if (first == '\'' || first == '"') {
            lex_string(lex);
        } else if (isdigit(first)) {
            lex_number(lex);
        } else if (name_size(lex) > 0) {
            emit(lex, MRJ_TOKEN_NAME, name_size(lex));
        } else {
            braces += lex_symbol(lex);
        }
    }
}

static void skip_comment(lexer *lex) {
    size_t end = mrj_find(lex->run, lex->source, lex->at, mr_unmarked(MR_STR("#}")));
    if (end == MRJ_NOT_FOUND) mrj_fail(lex->run, "a comment is never closed");
    char marker = (char)(end > lex->at ? lex->source.data[end - 1] : 0);
    move_to(lex, end + 2);
    trim_after(lex, marker, true);
}

/* The text from here to the opening delimiter at `end`, less what that delimiter strips. */
static size_t kept_size(const lexer *lex, size_t end) {
    mr_marked text = mr_marked_slice(lex->source, lex->at, end);
    if (end == lex->source.size) return text.size;
    char kind = lex->source.data[end + 1], marker = lex->source.data[end + 2];
    size_t stripped = mrj_strip(lex->run, text, NULL, MRJ_RIGHT).size;
    if (marker == '-') return stripped;
    if (marker == '+' || kind == '{') return text.size;
    size_t line = text.size;
    while (line > 0 && text.data[line - 1] != '\n') line--;
    bool starts_line = line > 0 || lex->at == 0 || text.data[-1] == '\n';
    return starts_line && stripped <= line ? line : text.size;
}

static size_t find_opening(const lexer *lex) {
    const char *text = lex->source.data;
    size_t at = lex->at;
    for (; at < lex->source.size; at++) {
        if (text[at] == '{' && (text[at + 1] == '{' || text[at + 1] == '%' || text[at + 1] == '#')) break;
    }
    return at;
}

const mrj_token *mrj_lex(mrj_run *run, mr_str source) {
    const mrj_token *first = NULL;
    lexer lex = {.run = run, .source = normalize_lines(run, source), .tail = &first};
    run->line = 1;
    for (;;) {
        size_t opening = find_opening(&lex), kept = kept_size(&lex, opening);
        if (kept > 0) emit(&lex, MRJ_TOKEN_TEXT, kept);
        move_to(&lex, opening);
        if (opening == lex.source.size) break;
        char kind = here(&lex)[1], marker = here(&lex)[2];
        size_t size = marker == '-' || marker == '+' ? 3 : 2;
        if (kind == '#') {
            move_to(&lex, opening + size);
            skip_comment(&lex);
        } else {
            emit(&lex, kind == '%' ? MRJ_TOKEN_TAG : MRJ_TOKEN_OUTPUT, size);
            lex_inside(&lex, kind == '%');
        }
    }
    emit(&lex, MRJ_TOKEN_END, 0);
    return first;
}
