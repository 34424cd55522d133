/* Pieces of JSON reports. Each function gives a new value, or NULL if memory has run out. */
#ifndef PENTAD_LAUNCHER_RENDER_JSON_VALUES_H
#define PENTAD_LAUNCHER_RENDER_JSON_VALUES_H

#include <jansson.h>

#include "common/degrees.h"

/* For any text from outside, which need not be UTF-8. It is made plain. NULL gives null. */
json_t *pt_json_text(const char *text);

json_t *pt_json_positive(double value);  /* or else null */
json_t *pt_json_count(json_int_t count); /* null for 0, which stands for unknown */
json_t *pt_json_degrees(const struct pt_degrees *degrees);

/* These add the second value to the first, and return that. If either is NULL, they drop both. */
json_t *pt_json_append(json_t *list, json_t *value);
json_t *pt_json_merge(json_t *object, json_t *more);

#endif
