#include "launcher/render/json_values.h"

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

json_t *pt_json_positive(double value)
{
    return value > 0 ? json_real(value) : json_null();
}

json_t *pt_json_count(json_int_t count)
{
    return count ? json_integer(count) : json_null();
}

json_t *pt_json_degrees(const struct pt_degrees *degrees)
{
    return json_pack("{si si si si si}", "dp", degrees->dp, "tp", degrees->tp, "pp", degrees->pp,
                     "cp", degrees->cp, "ep", degrees->ep);
}

json_t *pt_json_append(json_t *list, json_t *value)
{
    if (!json_array_append_new(list, value))
        return list;
    json_decref(list);
    return NULL;
}

json_t *pt_json_merge(json_t *object, json_t *more)
{
    if (!json_object_update_new(object, more))
        return object;
    json_decref(object);
    return NULL;
}
