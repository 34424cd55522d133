/* Pieces of JSON reports. */
#ifndef PENTAD_LAUNCHER_RENDER_JSON_VALUES_H
#define PENTAD_LAUNCHER_RENDER_JSON_VALUES_H

#include "common/degrees.h"
#include "common/json.h"

json_t *pt_json_degrees(const struct pt_degrees *degrees);

#endif
