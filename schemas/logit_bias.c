#include "schemas/logit_bias.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "schemas/fields.h"

enum { MAX_DIGITS = 9 }; /* any more might not fit 32 bits */

/* With no leading zeros, keys that differ name tokens that differ. */
static bool read_token(const char *key, int32_t *token, mr_error *err) {
    size_t n_digits = strspn(key, "0123456789");
    if (n_digits == 0 || n_digits > MAX_DIGITS || key[n_digits] || (key[0] == '0' && n_digits > 1)) {
        return mr_fail(err, MR_BAD_JOB,
                       "the key \"%.64s\" is no token's id: give ids in plain digits, as `millrace tokenize` "
                       "prints them",
                       key);
    }
    *token = (int32_t)strtol(key, NULL, 10);
    return true;
}

bool mr_logit_bias_read(json_t *map, mr_request *request, mr_error *err) {
    if (!map) return true;
    if (!json_is_object(map))
        return mr_field_mismatch("logit_bias", map, "an object from token ids to numbers", err);
    request->biases = mr_alloc(json_object_size(map), sizeof *request->biases);
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
        const char *key = json_object_iter_key(at);
        mr_bias *next = &request->biases[request->n_biases++];
        if (!read_token(key, &next->token, err) || !mr_field_float(map, key, &next->bias, err))
            return mr_fail_in(err, "logit_bias");
    }
    return true;
}

json_t *mr_logit_bias_to_json(const mr_request *request) {
    json_t *map = mr_json_made(json_object());
    for (size_t i = 0; i < request->n_biases; i++) {
        char key[sizeof "-2147483648"];
        (void)snprintf(key, sizeof key, "%d", request->biases[i].token);
        mr_json_set(map, key, mr_json_float(request->biases[i].bias));
    }
    return map;
}
