/* The sources of a node's description, among which pt_node_read() chooses, and their tools. */
#ifndef PENTAD_TOPOLOGY_NODE_SOURCES_H
#define PENTAD_TOPOLOGY_NODE_SOURCES_H

#include <libxml/tree.h>

#include "topology/node/draft.h"
#include "topology/node/node.h"

/* Each of these fills in an empty draft. */
typedef int pt_xml_reader(const xmlNode *root, struct pt_draft *draft, struct pt_error *error);
pt_xml_reader pt_hwloc_read, pt_nccl_read;

/* `text` is overwritten. Returns 1 if it holds no matrix of `nvidia-smi topo -m`. */
int pt_nvidia_smi_read(char *text, struct pt_draft *draft, struct pt_error *error);

/* Whether rocm-smi or amd-smi printed it; and the reading of that, which overwrites `text`. */
bool pt_is_amd_smi(const char *text);
int pt_amd_smi_read(char *text, struct pt_draft *draft, struct pt_error *error);

/* Any of the formats above, told by its content. `text` is overwritten. */
int pt_capture_read(char *text, struct pt_draft *draft, struct pt_error *error);

/*
 * Adds what NVIDIA's driver knows: UUIDs, links, MIG, the rack, and GPUs that the PCI tree does not
 * show. Changes nothing where there is no driver.
 */
int pt_nvml_complete(struct pt_draft *draft, struct pt_error *error);

/* Adds what Linux, whose sysfs is at `sys`, knows of the NICs' ports. */
void pt_ports_complete(const char *sys, struct pt_draft *draft);

/*
 * Adds to a capture what only the machine itself can tell, provided that the two have the same
 * GPUs. The capture keeps its word on what is near what. Sorts both.
 */
void pt_live_overlay(struct pt_draft *live, struct pt_draft *capture);

/* What the readers of hwloc's and NCCL's XML share. Names match in any letter case. */

/* Overwrites comments, but for their line ends: those that people add are often not legal XML. */
void pt_xml_blank_comments(char *text);

/* The first tag in `text` that opens with `name` ("system", or "/system"); else NULL. */
char *pt_xml_find_tag(char *text, const char *name);

/*
 * Parses the element `root` out of `text`, which holds one and no comments, and is overwritten.
 * What surrounds the element is not looked at, be it a shell prompt or a DTD, so no entity can be
 * declared and no other file is opened. Passes that element to `read`.
 */
int pt_xml_read(char *text, const char *root, pt_xml_reader *read, struct pt_draft *draft,
                struct pt_error *error);

/* The element after `element` in the file, as long as it is inside `top`; else NULL. */
const xmlNode *pt_xml_next(const xmlNode *element, const xmlNode *top);

bool pt_xml_is(const xmlNode *element, const char *name);

/* An attribute's value; "" if there is none. */
const char *pt_xml_get(const xmlNode *element, const char *attribute);

bool pt_xml_has(const xmlNode *element, const char *attribute, const char *value);

/* Makes the element's line the one that a refusal names. */
void pt_xml_visit(const xmlNode *element, struct pt_draft *draft);

/* Refuses the value of an attribute, which should have looked like `example`. Returns -1. */
int pt_xml_refuse(const xmlNode *element, const char *attribute, const char *example,
                  struct pt_draft *draft, struct pt_error *error);

/* The elements that describe a draft's devices. */
struct pt_xml_places {
    const xmlNode *gpus[PT_MAX_GPUS], *nics[PT_MAX_NICS];
};

/* Sets the nearness of each NIC to each GPU: the number of elements that enclose both. */
void pt_xml_measure(const struct pt_xml_places *places, struct pt_draft *draft);

/*
 * The tables that the vendors' tools print. They arrive through terminals, mail and web pages, so
 * they are read as words, whatever lies between those.
 */

enum { PT_SMI_MAX_WORDS = PT_MAX_GPUS + PT_MAX_NICS + 32 };

/* The text is overwritten, and the words point into it. */
struct pt_smi_text {
    char *rest;
    int count; /* of those taken */
};

struct pt_smi_line {
    int number; /* of the line */
    int count;
    char *words[PT_SMI_MAX_WORDS];
};

/* Takes the next line that has any words. */
bool pt_smi_next_line(struct pt_smi_text *lines, struct pt_smi_line *line);

/* In any letter case; -1 if it is not there. */
int pt_smi_find(const struct pt_smi_line *line, const char *word);

/* Drops so many from the front, such as a log's prefix. */
void pt_smi_drop(struct pt_smi_line *line, int count);

/* Drops what precedes `word`. False if the line lacks it. */
bool pt_smi_start_at(struct pt_smi_line *line, const char *word);

/* The number in "GPU3" if `prefix` is "GPU"; else -1. */
int pt_smi_number(const char *word, const char *prefix);

#endif
