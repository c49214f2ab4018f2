#include "schemas/messages.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "schemas/fields.h"

static const char *const message_fields[] = {"role", "content", NULL};
static const char *const part_fields[] = {"type", "text", NULL};

static bool add_part(json_t *part, mr_buf *content, mr_error *err) {
    if (!json_is_object(part)) return mr_field_mismatch("it", part, "an object with type and text", err);
    mr_str type = mr_json_str(mr_field(part, "type"));
    if (!type.data) return mr_fail(err, MR_BAD_JOB, "it has no type: give \"type\": \"text\"");
    if (!mr_str_is(type, "text")) {
        return mr_fail(err, MR_BAD_JOB, "its type is \"%.64s\", but only text is supported", type.data);
    }
    if (!mr_fields_check_inner_names(part, part_fields, err)) return false;
    const json_t *text = mr_field(part, "text");
    if (!text) return mr_fail(err, MR_BAD_JOB, "it has no text");
    if (!json_is_string(text)) return mr_field_mismatch("text", text, "a string", err);
    mr_buf_add_str(content, mr_json_str(text));
    return true;
}

static bool read_content(const json_t *value, mr_str *out, mr_error *err) {
    if (json_is_string(value)) {
        *out = mr_str_copy(mr_json_str(value));
        return true;
    }
    if (value && !json_is_array(value)) {
        return mr_field_mismatch("content", value, "a string or a list of text parts", err);
    }
    mr_buf content = {0};
    bool ok = json_array_size(value) > 0 || mr_fail(err, MR_BAD_JOB, "it has no content");
    for (size_t i = 0; ok && i < json_array_size(value); i++) {
        if (i) mr_buf_add_byte(&content, '\n');
        ok = add_part(json_array_get(value, i), &content, err) || mr_fail_in(err, "content[%zu]", i);
    }
    *out = mr_buf_take(&content);
    return ok;
}

/* A template would print "User" or "user " as it stands, or pass over its message. */
static void tidy_role(mr_str *role) {
    static const char *const roles[] = {"system", "user", "assistant", "tool"};
    if (!role->data) return;
    const char *start = role->data + strspn(role->data, " ");
    size_t size = role->size - (size_t)(start - role->data);
    while (size > 0 && start[size - 1] == ' ') size--;
    for (size_t i = 0; i < MR_COUNT(roles); i++) {
        if (size != strlen(roles[i]) || strncasecmp(start, roles[i], size) != 0) continue;
        mr_str_free(role);
        *role = mr_str_copy(mr_str_of(roles[i]));
        return;
    }
}

static bool read_message(json_t *value, mr_message *message, mr_error *err) {
    if (!json_is_object(value)) return mr_field_mismatch("it", value, "an object with role and content", err);
    return mr_fields_check_inner_names(value, message_fields, err) &&
           mr_field_text(value, "role", &message->role, err) &&
           read_content(mr_field(value, "content"), &message->content, err);
}

bool mr_messages_read(const json_t *list, mr_request *request, mr_error *err) {
    if (list && !json_is_array(list)) return mr_field_mismatch("messages", list, "a list", err);
    request->n_messages = json_array_size(list);
    if (request->n_messages) request->messages = mr_alloc(request->n_messages, sizeof *request->messages);
    for (size_t i = 0; i < request->n_messages; i++) {
        if (!read_message(json_array_get(list, i), &request->messages[i], err)) {
            return mr_fail_in(err, "messages[%zu]", i);
        }
        tidy_role(&request->messages[i].role);
    }
    return true;
}

json_t *mr_messages_to_json(const mr_request *request) {
    json_t *list = mr_json_made(json_array());
    for (size_t i = 0; i < request->n_messages; i++) {
        mr_json_append(list, json_pack("{s:o, s:o}", "role", mr_json_utf8(request->messages[i].role),
                                       "content", mr_json_utf8(request->messages[i].content)));
    }
    return list;
}
