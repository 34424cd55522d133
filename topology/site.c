#include "topology/site.h"

#include <net/if.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "topology/layout/spec.h"

static int check_path(const char *path, struct pt_site *site, struct pt_error *error)
{
    (void)site;
    return path[0] == '/' ? 0 : pt_refuse(error, "the path is relative; give the full one");
}

/* A preset's name has no dot and no slash. */
static int check_node(const char *what, struct pt_site *site, struct pt_error *error)
{
    return strpbrk(what, "./") ? check_path(what, site, error) : 0;
}

static int check_exchange(const char *name, struct pt_site *site, struct pt_error *error)
{
    (void)site;
    if (strcmp(name, "auto") != 0 && strcmp(name, "pmix") != 0 && strcmp(name, "tcp") != 0)
        return pt_refuse(error, "there is no such exchange; use auto, pmix or tcp");
    return 0;
}

/* It becomes the timeout= of a layout, so it has the same bounds. */
static int check_timeout(const char *seconds, struct pt_site *site, struct pt_error *error)
{
    if (seconds[strspn(seconds, "+0123456789")])
        return pt_refuse(error, "that is not a number of seconds; write, say, timeout=300");
    char item[sizeof "timeout=" + PT_SITE_LONGEST_ARGUMENT];
    struct pt_spec spec;
    snprintf(item, sizeof item, "timeout=%s", seconds);
    if (pt_spec_parse(item, &spec, error))
        return -1;
    site->timeout_seconds = spec.timeout;
    return 0;
}

static int check_interface(const char *name, struct pt_site *site, struct pt_error *error)
{
    (void)site;
    if (strlen(name) >= IF_NAMESIZE)
        return pt_refuse(error, "no interface has a name of over %d bytes; `ip link` lists them",
                         IF_NAMESIZE - 1);
    return 0;
}

static int check_ports(const char *range, struct pt_site *site, struct pt_error *error)
{
    return pt_ports_parse(range, &site->port_range, error);
}

static const struct site_setting {
    const char *key;
    size_t field;
    int (*check)(const char *value, struct pt_site *site, struct pt_error *error); /* or NULL */
} settings[] = {
    {"launcher", offsetof(struct pt_site, launcher), check_path},
    {"exchange", offsetof(struct pt_site, exchange), check_exchange},
    {"node", offsetof(struct pt_site, node), check_node},
    {"fabric", offsetof(struct pt_site, fabric), check_path},
    {"timeout", offsetof(struct pt_site, timeout), check_timeout},
    {"interface", offsetof(struct pt_site, interface), check_interface},
    {"ports", offsetof(struct pt_site, ports), check_ports},
    {"defaults", offsetof(struct pt_site, defaults), NULL},
};

enum { SETTING_COUNT = PT_COUNT(settings) };

static int refuse_unknown(const char *argument, const char *key, struct pt_error *error)
{
    const char *keys[SETTING_COUNT];
    char all[128] = "";
    for (int i = 0; i < SETTING_COUNT; i++) {
        keys[i] = settings[i].key;
        pt_append(all, sizeof all, " %s=", keys[i]);
    }
    const char *nearest = *key ? pt_nearest_name(key, keys, SETTING_COUNT) : NULL;
    if (nearest)
        return pt_refuse(error, "unknown argument '%s'; did you mean '%s='?", argument, nearest);
    return pt_refuse(error, "unknown argument '%s'; the arguments are%s", argument, all);
}

/* Puts the argument in its setting's place in `given`. */
static int sort_argument(const char *argument, const char *given[SETTING_COUNT],
                         struct pt_site *site, struct pt_error *error)
{
    if (strlen(argument) > PT_SITE_LONGEST_ARGUMENT)
        return pt_refuse(error, "the argument '%.40s...' is too long; keep each within %d bytes",
                         argument, PT_SITE_LONGEST_ARGUMENT);
    char key[PT_SITE_LONGEST_ARGUMENT + 1];
    int length = (int)strcspn(argument, "=");
    snprintf(key, sizeof key, "%.*s", length, argument);
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (strcmp(key, settings[i].key) != 0)
            continue;
        if (!argument[length] || !argument[length + 1])
            return pt_refuse(error, "%s= needs a value, with no space before it", key);
        if (given[i])
            site->overridden = given[i];
        given[i] = argument;
        return 0;
    }
    return refuse_unknown(argument, key, error);
}

static int read_arguments(int argc, char **argv, struct pt_site *site, struct pt_error *error)
{
    const char *given[SETTING_COUNT] = {0};
    for (int i = 0; i < argc; i++)
        if (sort_argument(argv[i], given, site, error))
            return -1;

    for (int i = 0; i < SETTING_COUNT; i++) {
        if (!given[i])
            continue;
        const char *value = given[i] + strlen(settings[i].key) + 1;
        *(const char **)((char *)site + settings[i].field) = value;
        if (settings[i].check && settings[i].check(value, site, error))
            return pt_fail_in(error, "%s", given[i]);
    }
    /* Under `off` each item is read, but not held against the others, which a user may complete. */
    struct pt_spec unused;
    return pt_spec_parse_over(site->defaults, "off", &unused, error);
}

int pt_site_parse(int argc, char **argv, struct pt_site *site, struct pt_error *error)
{
    *site = (struct pt_site){.launcher = PT_BINDIR "/pentad",
                             .exchange = "auto",
                             .defaults = "",
                             .timeout_seconds = PT_DEFAULT_TIMEOUT};
    if (!read_arguments(argc, argv, site, error))
        return 0;
    return pt_fail_in(error, "plugstack.conf");
}

const char *pt_site_policy(const struct pt_site *site, char text[PT_SITE_POLICY_SIZE])
{
    snprintf(text, PT_SITE_POLICY_SIZE, "exchange=%s", site->exchange);
    if (site->ports)
        pt_append(text, PT_SITE_POLICY_SIZE, " ports=%d-%d", site->port_range.first,
                  site->port_range.last);
    if (site->defaults[0])
        pt_append(text, PT_SITE_POLICY_SIZE, " defaults=%s", site->defaults);
    return text;
}
