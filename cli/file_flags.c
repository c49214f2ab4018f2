#include "cli/file_flags.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/utf8.h"
#include "cli/text_file.h"

#define AT(field) offsetof(mr_file_flags, field)

mr_flag_group mr_file_flag_group(mr_file_flags *flags) {
    static const mr_flag table[] = {
        {"prompt-template", NULL, MR_FLAG_TEXT, AT(recipe.prompt_template), "JINJA",
         "makes each row a chat, with this as the user's message: 'Classify: {{ review }}'", 0, 0},
        {"prompt-template-file", NULL, MR_FLAG_TEXT, AT(template_file), "FILE", "the same from a file", 0, 0},
        {"system", "sys", MR_FLAG_TEXT, AT(recipe.system), "TEXT", "a system message before it", 0, 0},
        {"system-file", NULL, MR_FLAG_TEXT, AT(system_file), "FILE", "the same from a file", 0, 0},
        {"input-template", NULL, MR_FLAG_TEXT, AT(recipe.input_template), "JINJA",
         "makes each row a text to embed: '{{ review }}'", 0, 0},
        {"id-column", NULL, MR_FLAG_TEXT, AT(recipe.id_column), "NAME",
         "the column that names each result (default: id, or else the row's number)", 0, 0},
        {"keep-columns", NULL, MR_FLAG_TEXT, AT(kept_columns), "NAME,...",
         "the columns that come back in metadata (default: all but the id and the template's)", 0, 0},
        {"separator", NULL, MR_FLAG_TEXT, AT(separator), "CHAR",
         "between a table's cells; or tab, or none (default: the one that the header uses)", 0, 0},
        {"no-quotes", NULL, MR_FLAG_SWITCH, AT(recipe.separator.quotes_are_text), NULL,
         "every quote in a table is text, as in a database's dump with tabs", 0, 0},
        {"dry-run", NULL, MR_FLAG_SWITCH, AT(is_dry_run), NULL,
         "only check the jobs and their ids; with -m, also count their tokens and estimate the time", 0, 0},
        {0},
    };
    return (mr_flag_group){"Rows", table, flags};
}

void mr_file_flags_free(mr_file_flags *flags, mr_default_flags *defaults) {
    json_decref(flags->recipe.kept_columns);
    json_decref(flags->recipe.defaults);
    mr_buf_free(&flags->template_text);
    mr_buf_free(&flags->system_text);
    free(defaults->stops.items);
}

static json_t *split_at_commas(const char *text) {
    json_t *list = mr_json_made(json_array());
    for (bool has_more = *text != '\0'; has_more;) {
        size_t size = strcspn(text, ",");
        mr_json_append(list, mr_json_bytes(mr_trim((mr_str){text, size})));
        has_more = text[size] != '\0';
        text += size + has_more;
    }
    return list;
}

json_t *mr_flag_parse_names(const char *flag, const char *text, mr_error *err) {
    json_t *list = *text == '[' ? json_loads(text, 0, NULL) : split_at_commas(text);
    bool ok = list && mr_utf8_is_valid(mr_str_of(text));
    for (size_t i = 0; ok && i < json_array_size(list); i++) ok = json_is_string(json_array_get(list, i));
    if (ok) return list;
    mr_error_set(err, MR_BAD_USAGE, "%s takes names in UTF-8, as a,b,c or as [\"a\", \"b, c\"]", flag);
    json_decref(list);
    return NULL;
}

void mr_flag_warn_of_escapes(const char *flag, const char *text) {
    if (!text || !strstr(text, "\\n") || strchr(text, '\n')) return;
    mr_log(MR_LOG_WARNING,
           "in %s, \\n is a backslash and an n: for a line break, write the value as $'...\\n...'", flag);
}

/* `*text` becomes the file's, if one is named. */
static bool read_text(const char *flag, const char *path, mr_buf *store, const char **text, mr_error *err) {
    if (path && *text) return mr_fail(err, MR_BAD_USAGE, "give %s or %s-file, not both", flag, flag);
    if (path && strcmp(path, "-") == 0)
        return mr_fail(err, MR_BAD_USAGE, "%s-file cannot be standard input", flag);
    mr_flag_warn_of_escapes(flag, *text);
    if (path && !mr_text_file_read(path, MR_MAX_JOB_BYTES, store, err)) return false;
    if (path) *text = mr_buf_str(store).data;
    bool is_text = !*text || (mr_utf8_is_valid(mr_str_of(*text)) && (!path || strlen(*text) == store->size));
    return is_text || mr_fail(err, MR_BAD_USAGE, "%s is not UTF-8 text", path ? path : flag);
}

static bool read_separator(const char *text, mr_csv_hint *hint, mr_error *err) {
    if (!text) return true;
    if (strcasecmp(text, "tab") == 0 || strcmp(text, "\\t") == 0) text = "\t";
    bool is_none = strcasecmp(text, "none") == 0;
    hint->separator = (char)(is_none ? '\0' : *text);
    hint->is_certain = true;
    return is_none || (strlen(text) == 1 && !strchr("\"\r\n", *text) && mr_utf8_is_valid(mr_str_of(text))) ||
           mr_fail(err, MR_BAD_USAGE, "--separator takes one ASCII character, tab or none, not \"%s\"", text);
}

static bool check_templates(const mr_recipe *recipe, mr_error *err) {
    if (recipe->prompt_template && recipe->input_template)
        return mr_fail(err, MR_BAD_USAGE,
                       "give --prompt-template to generate or --input-template to embed, not both");
    return !recipe->system || recipe->prompt_template ||
           mr_fail(err, MR_BAD_USAGE,
                   "--system needs --prompt-template, such as '{{ prompt }}' for a column of that name");
}

mr_job_file *mr_cli_open_jobs(const char *path, mr_file_flags *flags, const mr_default_flags *defaults,
                              mr_error *err) {
    mr_recipe *recipe = &flags->recipe;
    bool ok = read_text("--prompt-template", flags->template_file, &flags->template_text,
                        &recipe->prompt_template, err) &&
              read_text("--system", flags->system_file, &flags->system_text, &recipe->system, err) &&
              check_templates(recipe, err) && read_separator(flags->separator, &recipe->separator, err) &&
              (!flags->kept_columns ||
               (recipe->kept_columns = mr_flag_parse_names("--keep-columns", flags->kept_columns, err))) &&
              (recipe->defaults = mr_default_flags_resolve(defaults, recipe->input_template != NULL, err));
    return ok ? mr_job_file_open(path, recipe, err) : NULL;
}
