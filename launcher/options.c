#include "launcher/options.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"

enum { MAX_OPTIONS = 32 };

static int refuse_unknown(const char *command, const char *word, const struct option *options,
                          struct pt_error *error)
{
    const char *names[MAX_OPTIONS];
    int count = 0;
    for (; count < MAX_OPTIONS && options[count].name; count++)
        names[count] = options[count].name;

    char name[64];
    const char *start = word + strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    const char *nearest = pt_nearest_name(name, names, count);
    if (nearest)
        return pt_refuse(error, "%s has no option '%s'; did you mean --%s?", command, word,
                         nearest);
    return pt_refuse(error, "%s has no option '%s'; see `pentad %s --help`", command, word,
                     command);
}

int pt_next_option(int argc, char **argv, const char *letters, const struct option *options,
                   struct pt_error *error)
{
    char format[32];
    snprintf(format, sizeof format, "+:%s", letters);
    const char *word = argv[optind];
    int code = getopt_long(argc, argv, format, options, NULL);
    if (code == ':')
        return pt_refuse(error, "%s needs a value; see `pentad %s --help`", word, argv[0]);
    if (code == '?')
        return refuse_unknown(argv[0], word, options, error);
    return code < 0 ? 0 : code;
}
