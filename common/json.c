#include "common/json.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

json_t *pt_json_text(const char *text)
{
    if (!text)
        return json_null();
    char *copy = strdup(text);
    json_t *value = copy ? json_string(pt_make_plain(copy)) : NULL;
    free(copy);
    return value;
}

json_t *pt_json_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *pt_json_positive(double value)
{
    return value > 0 ? pt_json_number(value) : json_null();
}

json_t *pt_json_count(json_int_t count)
{
    return count ? json_integer(count) : json_null();
}

static json_t *unless(int failed, json_t *value)
{
    if (failed)
        json_decref(value);
    return failed ? NULL : value;
}

json_t *pt_json_append(json_t *list, json_t *value)
{
    return unless(json_array_append_new(list, value), list);
}

json_t *pt_json_set(json_t *object, const char *key, json_t *value)
{
    return unless(json_object_set_new(object, key, value), object);
}

json_t *pt_json_merge(json_t *object, json_t *more)
{
    return unless(json_object_update_new(object, more), object);
}

char *pt_json_format(json_t *value, size_t flags, struct pt_error *error)
{
    char *text = json_dumps(value, flags), *line = NULL;
    json_decref(value);
    bool failed = !text || asprintf(&line, "%s\n", text) < 0;
    free(text);
    if (failed)
        (void)pt_out_of_memory(error);
    return failed ? NULL : line;
}

int pt_json_print(FILE *out, json_t *value, size_t flags, struct pt_error *error)
{
    char *text = pt_json_format(value, flags, error);
    if (!text)
        return -1;
    fputs(text, out);
    free(text);
    if (fflush(out) || ferror(out))
        return pt_fail(error, "cannot write the report: %s", strerror(errno));
    return 0;
}
