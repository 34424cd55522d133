/* The nodes' reports side by side. Each function takes time in proportion to n log n. */
#ifndef PENTAD_LAUNCHER_DOCTOR_STEP_COMPARE_H
#define PENTAD_LAUNCHER_DOCTOR_STEP_COMPARE_H

#include "launcher/doctor/findings.h"

/* Nodes are of one type if this fact is equal, or they lack it. */
#define PT_TYPE_FACT "gpu-model"

/* Adds the nodes' findings, with equal ones as one. */
void pt_merge_findings(const struct pt_node_reports *reports, struct pt_findings *findings);

/* Names the nodes whose facts differ from their type's, and adds the facts that all share. */
void pt_compare_facts(const struct pt_node_reports *reports, struct pt_findings *findings);

/* The node that made the marker which this one sees. So it is equal among those that share. */
#define PT_DIRECTORY_FACT "folder"

/* Whether the nodes share the directory. These two pass over reports that lack what they need. */
void pt_compare_sharing(const struct pt_node_reports *reports, const char *directory,
                        struct pt_findings *findings);
/* From the rates "write" and "read". */
void pt_compare_directory_rates(const struct pt_node_reports *reports, const char *directory,
                                struct pt_findings *findings);

#endif
