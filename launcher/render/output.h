/* What all reports are written with: figures, files, and HTML pages that need nothing else. */
#ifndef PENTAD_LAUNCHER_RENDER_OUTPUT_H
#define PENTAD_LAUNCHER_RENDER_OUTPUT_H

#include <stdio.h>

#include "common/error.h"

/* Returned by value, so that several can stand in one call of printf. */
struct pt_words {
    char text[320];
};

struct pt_words pt_words(const char *format, ...) PT_PRINTF(1, 2);

/* To three digits, which is more than a prediction deserves, with commas between the thousands. */
struct pt_words pt_figure(double value);

/* Closing fails if any write has. */
FILE *pt_report_create(const char *file, struct pt_error *error);
int pt_report_close(FILE *out, const char *file, struct pt_error *error);

enum { PT_PAGE_SCRIPTS = 3 };

/*
 * Fixed markup, whose scripts draw the JSON inside it. The parts are source files that the build
 * has turned into strings. Every page also gets its <meta> elements, and the files in page/.
 */
struct pt_page {
    const unsigned char *html, *style, *scripts[PT_PAGE_SCRIPTS];
};

void pt_page_write(FILE *out, const struct pt_page *page, const char *json);

#endif
