/* Decides where a node's description comes from. */
#include "topology/node/node.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/file.h"
#include "common/text.h"
#include "topology/input.h"
#include "topology/node/sources.h"

enum { MAX_CAPTURE_BYTES = 8 << 20 }; /* the largest real ones have about 300 KB */

static int read_capture(const char *file, struct pt_draft *draft, struct pt_error *error)
{
    char *text;
    if (pt_input_read_limited(file, MAX_CAPTURE_BYTES, &text, error))
        return -1;
    int status = pt_capture_read(text, draft, error);
    if (status && draft->line > 0)
        pt_error_prefix(error, "%s:%d", file, draft->line);
    else if (status)
        pt_error_prefix(error, "%s", file);
    free(text);
    return status;
}

/* A machine that cannot be read is one reason to give a capture, so that is no error. */
static int overlay_live(struct pt_draft *capture, struct pt_error *error)
{
    struct pt_error ignored;
    struct pt_draft *live = calloc(1, sizeof *live);
    if (!live)
        return pt_out_of_memory(error);
    if (!pt_live_read(live, &ignored))
        pt_live_overlay(live, capture);
    free(live);
    return 0;
}

static int read_drafted(const char *file, bool here, struct pt_node *node, struct pt_error *error)
{
    struct pt_draft *draft = calloc(1, sizeof *draft);
    if (!draft)
        return pt_out_of_memory(error);
    int status = file ? read_capture(file, draft, error) : pt_live_read(draft, error);
    if (!status && file && here)
        status = overlay_live(draft, error);
    if (!status)
        status = pt_draft_finish(draft, node, error);
    free(draft);
    return status;
}

const char *pt_node_presets(char *text, size_t size)
{
    text[0] = '\0';
    for (int i = 0; pt_preset_name(i); i++)
        pt_append(text, size, "%s%s", i ? ", " : "", pt_preset_name(i));
    return text;
}

static int read_any(const char *what, bool here, struct pt_node *node, struct pt_error *error)
{
    char presets[256];
    for (int i = 0; what && pt_preset_name(i); i++)
        if (!strcasecmp(what, pt_preset_name(i)))
            return pt_preset_build(i, node, error);
    if (!what || strchr(what, '/') || pt_path_exists(what))
        return read_drafted(what, here, node, error);
    return pt_refuse(error, "'%s' is neither a preset nor a file; use %s or a capture file", what,
                     pt_node_presets(presets, sizeof presets));
}

static int read_node(const char *what, bool here, struct pt_node *node, struct pt_error *error)
{
    *node = (struct pt_node){0};
    int status = read_any(what, here, node, error);
    if (status)
        pt_node_free(node);
    return status;
}

int pt_node_read(const char *what, struct pt_node *node, struct pt_error *error)
{
    return read_node(what, false, node, error);
}

int pt_node_read_here(const char *what, struct pt_node *node, struct pt_error *error)
{
    return read_node(what, true, node, error);
}
