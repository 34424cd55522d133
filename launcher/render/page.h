/* An HTML page that needs nothing else: fixed markup, whose script draws the JSON inside it. */
#ifndef PENTAD_LAUNCHER_RENDER_PAGE_H
#define PENTAD_LAUNCHER_RENDER_PAGE_H

#include <stdio.h>

enum { PT_PAGE_PARTS = 8 };

/*
 * The parts are source files that the build has turned into strings. Every page also gets its
 * <meta> elements, and page.css, forecast.css and charts.js, before its own.
 */
struct pt_page {
    const unsigned char *html, *style; /* the style may be NULL */
    const unsigned char *scripts[PT_PAGE_PARTS];
    const char *attributes; /* of the element that holds the JSON; they are not escaped */
};

void pt_page_write(FILE *out, const struct pt_page *page, const char *json);

#endif
