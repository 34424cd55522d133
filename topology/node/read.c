/* Decides where a node's description comes from, and tells a capture's format by its content. */
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "topology/input.h"
#include "topology/node/sources.h"
#include "topology/node/xml.h"

static const struct {
    const char *root;
    int (*read)(const xmlNode *root, struct pt_draft *draft, struct pt_error *error);
} xml_formats[] = {
    {"topology", pt_hwloc_read},
    {"system", pt_nccl_read},
};

static int read_format(char *text, struct pt_draft *draft, struct pt_error *error)
{
    if (!text[strspn(text, " \t\n")])
        return pt_refuse(error, "the file is empty; see whether the command that wrote it failed");
    pt_xml_blank_comments(text);
    for (int i = 0; i < PT_COUNT(xml_formats); i++) {
        if (!pt_xml_find_tag(text, xml_formats[i].root))
            continue;
        const xmlNode *top = pt_xml_parse(text, xml_formats[i].root, draft, error);
        if (!top)
            return -1;
        int status = xml_formats[i].read(top, draft, error);
        pt_xml_free(top);
        return status;
    }
    if (pt_is_amd_smi(text))
        return pt_amd_smi_read(text, draft, error);
    int status = pt_nvidia_smi_read(text, draft, error);
    if (status <= 0)
        return status;
    return pt_refuse(error, "this is not hwloc XML, NCCL topology XML or the output of `nvidia-smi "
                            "topo -m`, `amd-smi topology` or `rocm-smi --showtopo`; capture the "
                            "node with `lstopo --whole-io node.xml`");
}

int pt_capture_read(char *text, struct pt_draft *draft, struct pt_error *error)
{
    if (read_format(text, draft, error))
        return -1;
    for (int i = 0; i < draft->nic_count; i++)
        draft->nics[i].nic.port = PT_PORT_UNKNOWN;
    return 0;
}

enum { MAX_CAPTURE_BYTES = 8 << 20 }; /* the largest real ones have about 300 KB */

static int read_capture(const char *file, struct pt_draft *draft, struct pt_error *error)
{
    char *text;
    if (pt_input_read(file, MAX_CAPTURE_BYTES, &text, error))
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

static int read_node(const char *what, bool here, struct pt_node *node, struct pt_error *error)
{
    char presets[256];
    *node = (struct pt_node){0};
    int preset = what ? pt_preset_find(what) : -1;
    if (preset < 0 && what && !strchr(what, '/') && !pt_path_exists(what))
        return pt_refuse(error, "'%s' is neither a preset nor a file; use %s or a capture file",
                         what, pt_node_presets(presets, sizeof presets));
    int status =
        preset < 0 ? read_drafted(what, here, node, error) : pt_preset_build(preset, node, error);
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

void pt_node_take_addresses(struct pt_node *node)
{
    struct pt_node live;
    struct pt_error ignored;
    if (pt_node_read(NULL, &live, &ignored))
        return;
    bool alike = live.gpu_count == node->gpu_count;
    for (int i = 0; alike && i < live.gpu_count; i++)
        alike = live.gpus[i].vendor == node->gpus[i].vendor;
    for (int i = 0; alike && i < live.gpu_count; i++)
        memcpy(node->gpus[i].pci, live.gpus[i].pci, sizeof live.gpus[i].pci);
    pt_node_free(&live);
}
