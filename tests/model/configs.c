#include "tests/common/unit.h"

#include <stdio.h>

#include "tests/common/scratch.h"
#include "tests/model/configs.h"

void write_config(const char *type, const char *members)
{
    char text[1024];
    snprintf(text, sizeof text, "{'model_type': '%s'%s%s}", type, *members ? ", " : "", members);
    for (char *c = text; (c = strchr(c, '\''));)
        *c = '"';
    scratch_write_text("config.json", text);
}

struct pt_model read_path(const char *path)
{
    struct pt_model model;
    struct pt_error error;
    if (pt_model_read(path, &model, &error))
        fail_msg("%s", error.message);
    return model;
}

struct pt_model read_config(const char *type, const char *members)
{
    write_config(type, members);
    return read_path("config.json");
}
