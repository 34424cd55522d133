/* Tells a capture's format by its content. */
#include <string.h>

#include "common/arithmetic.h"
#include "topology/node/sources.h"
#include "topology/node/xml.h"

static const struct {
    const char *root;
    int (*read)(const xmlNode *root, struct pt_draft *draft, struct pt_error *error);
} xml_formats[] = {
    {"topology", pt_hwloc_read},
    {"system", pt_nccl_read},
};

static int read_any(char *text, struct pt_draft *draft, struct pt_error *error)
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
    int status = pt_smi_read(text, draft, error);
    if (status <= 0)
        return status;
    return pt_refuse(error, "this is not hwloc XML, NCCL topology XML or the output of `nvidia-smi "
                            "topo -m`, `amd-smi topology` or `rocm-smi --showtopo`; capture the "
                            "node with `lstopo --whole-io node.xml`");
}

int pt_capture_read(char *text, struct pt_draft *draft, struct pt_error *error)
{
    if (read_any(text, draft, error))
        return -1;
    for (int i = 0; i < draft->nic_count; i++)
        draft->nics[i].nic.port = PT_PORT_UNKNOWN;
    return 0;
}
