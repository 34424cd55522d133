/* What the readers of hwloc's and NCCL's XML share. Names match in any letter case. */
#ifndef PENTAD_TOPOLOGY_NODE_XML_H
#define PENTAD_TOPOLOGY_NODE_XML_H

#include <libxml/tree.h>

#include "topology/node/draft.h"

/* Overwrites comments, but for their line ends: those that people add are often not legal XML. */
void pt_xml_blank_comments(char *text);

/* The first tag in `text` that opens with `name` ("system", or "/system"); else NULL. */
char *pt_xml_find_tag(char *text, const char *name);

/*
 * Parses the element `root` out of `text`, which holds one and no comments, and is overwritten.
 * What surrounds the element is not looked at, be it a shell prompt or a DTD, so no entity can be
 * declared and no other file is opened. Returns that element, for pt_xml_free().
 */
const xmlNode *pt_xml_parse(char *text, const char *root, struct pt_draft *draft,
                            struct pt_error *error);
void pt_xml_free(const xmlNode *root);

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

#endif
