/* Decides what kind of description a name or file is. */
#include "topology/node/node.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/text.h"
#include "topology/input.h"
#include "topology/node/sources.h"

static const struct {
    const char *signature; /* text that only this format holds */
    int (*read)(char *text, struct pt_node *node, struct pt_error *error);
} formats[] = {
    {"<topology", pt_hwloc_read_xml},
};

static int read_text(char *text, struct pt_node *node, struct pt_error *error)
{
    for (int i = 0; i < PT_COUNT(formats); i++)
        if (strstr(text, formats[i].signature))
            return formats[i].read(text, node, error);
    return pt_refuse(error, "this is not hwloc XML; capture the node with `lstopo --whole-io "
                            "node.xml`");
}

static int read_capture(const char *file, struct pt_node *node, struct pt_error *error)
{
    char *text;
    if (pt_input_read(file, &text, error))
        return -1;
    int status = read_text(text, node, error);
    if (status)
        pt_error_prefix(error, "%s", file);
    free(text);
    return status;
}

const char *pt_node_presets(char *text, size_t size)
{
    text[0] = '\0';
    for (int i = 0; pt_preset_name(i); i++)
        pt_append(text, size, "%s%s", i ? ", " : "", pt_preset_name(i));
    return text;
}

static int read_named(const char *what, struct pt_node *node, struct pt_error *error)
{
    char presets[256];
    for (int i = 0; pt_preset_name(i); i++)
        if (!strcasecmp(what, pt_preset_name(i)))
            return pt_preset_build(i, node, error);
    if (strchr(what, '/') || pt_path_exists(what))
        return read_capture(what, node, error);
    return pt_refuse(error, "'%s' is neither a preset nor a file; use %s or an hwloc XML file",
                     what, pt_node_presets(presets, sizeof presets));
}

static int read_live(struct pt_node *node, struct pt_error *error)
{
    return pt_hwloc_read_live(node, error) ? -1 : pt_nvml_complete(node, error);
}

int pt_node_read(const char *what, struct pt_node *node, struct pt_error *error)
{
    *node = (struct pt_node){0};
    int status = what ? read_named(what, node, error) : read_live(node, error);
    if (status)
        pt_node_free(node);
    return status;
}
