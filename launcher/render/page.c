#include "launcher/render/page.h"

#include <string.h>

extern const unsigned char pt_page_css[], pt_forecast_css[], pt_charts_js[];

/* The policy lets a page fetch nothing and send nothing, whatever its report holds. */
static const char preamble[] =
    "<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; base-uri 'none'; "
    "form-action 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "script-src-attr 'none'; require-trusted-types-for 'script'\">\n";

/* In JSON a '<' can only be inside a string. Escaped, no name can end the script element. */
static void put_escaped(FILE *out, const char *json)
{
    for (size_t plain; *json; json += plain + (json[plain] == '<')) {
        plain = strcspn(json, "<");
        fwrite(json, 1, plain, out);
        if (json[plain])
            fputs("\\u003c", out);
    }
}

void pt_page_write(FILE *out, const struct pt_page *page, const char *json)
{
    const char *start = (const char *)page->html, *head = strstr(start, "<title>");
    const char *body = strstr(head, "</head>"), *end = strstr(body, "</body>");
    fprintf(out, "%.*s%s", (int)(head - start), start, preamble);
    fprintf(out, "%.*s<style>\n%s\n%s%s</style>\n%.*s", (int)(body - head), head, pt_page_css,
            pt_forecast_css, page->style ? (const char *)page->style : "", (int)(end - body), body);
    fprintf(out, "<script id=\"report\" type=\"application/json\"%s>\n", page->attributes);
    put_escaped(out, json);
    fprintf(out, "</script>\n<script>\n\"use strict\";\n%s", pt_charts_js);
    for (int i = 0; i < PT_PAGE_PARTS && page->scripts[i]; i++)
        fprintf(out, "\n%s", page->scripts[i]);
    fprintf(out, "</script>\n%s", end);
}
