/* Figures and layouts, worded for people. */
#ifndef PENTAD_LAUNCHER_RENDER_WORDS_H
#define PENTAD_LAUNCHER_RENDER_WORDS_H

#include "common/table.h"
#include "topology/layout/spec.h"

/* Returned by value, so that several can stand in one call of printf. */
struct pt_words {
    char text[PT_CELL_SIZE];
};

/* To three digits, which is more than a prediction deserves, with commas between the thousands. */
struct pt_words pt_figure(double value);

struct pt_words pt_in_bytes(double bytes);     /* "1.5 GB" */
struct pt_words pt_in_dollars(double dollars); /* "$2.50"; empty for 0 */

/* For a table: "dp=4,tp=8,vpp=2 selective". Degrees of 1, zero=1 and the like go unsaid. */
void pt_report_brief(const struct pt_spec *spec, char *text, size_t size);

#endif
