#include "launcher/render/output.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

struct pt_words pt_words(const char *format, ...)
{
    struct pt_words made;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    return made;
}

struct pt_words pt_figure(double value)
{
    struct pt_words rounded = pt_words("%.3g", value), grouped = {""};
    if (value < 999.5 || value >= 1e18)
        return rounded;
    rounded = pt_words("%.0f", strtod(rounded.text, NULL));
    for (size_t i = 0, count = strlen(rounded.text); i < count; i++)
        pt_append(grouped.text, sizeof grouped.text, "%s%c", i && (count - i) % 3 == 0 ? "," : "",
                  rounded.text[i]);
    return grouped;
}

FILE *pt_report_create(const char *file, struct pt_error *error)
{
    FILE *out = fopen(file, "w");
    if (!out)
        pt_error_set(error, PT_BAD_INPUT,
                     "cannot write the report %s: %s; name a file that this node can write", file,
                     strerror(errno));
    return out;
}

int pt_report_close(FILE *out, const char *file, struct pt_error *error)
{
    bool broken = ferror(out);
    if (fclose(out) || broken)
        return pt_fail(error, "cannot write the report %s: %s", file, strerror(errno));
    return 0;
}

extern const unsigned char pt_page_css[], pt_elements_js[], pt_plot_js[];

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
    fprintf(out, "%.*s<style>\n%s\n%s</style>\n%.*s", (int)(body - head), head, pt_page_css,
            page->style, (int)(end - body), body);
    fputs("<script id=\"report\" type=\"application/json\">\n", out);
    put_escaped(out, json);
    fprintf(out, "</script>\n<script>\n\"use strict\";\n%s\n%s", pt_elements_js, pt_plot_js);
    for (int i = 0; i < PT_PAGE_SCRIPTS && page->scripts[i]; i++)
        fprintf(out, "\n%s", page->scripts[i]);
    fprintf(out, "</script>\n%s", end);
}
