/* Which kind of device a name means. Drivers, vendors and tables each spell them their own way. */
#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"
#include "planner/cost/device.h"
#include "topology/node/node.h"

enum { MOST_TOKENS = 24, TOKEN_SIZE = 16, SUGGESTIONS = 3 };

/* Runs of letters and runs of digits, in lower case: "A100-SXM4" is a, 100, sxm, 4. */
struct tokens {
    char text[MOST_TOKENS + 1][TOKEN_SIZE]; /* the one after the last is empty */
    int count;
};

static struct tokens tokenise(const char *name, size_t length)
{
    struct tokens tokens = {0};
    const unsigned char *at = (const unsigned char *)name, *end = at + length;
    while (at < end && tokens.count < MOST_TOKENS) {
        int (*same)(int) = isdigit(*at) ? isdigit : isalpha;
        int size = 0;
        for (; at < end && same(*at); at++)
            if (size + 1 < TOKEN_SIZE)
                tokens.text[tokens.count][size++] = (char)tolower(*at);
        tokens.count += size > 0;
        at += size == 0;
    }
    return tokens;
}

/* Finds `word` among the name's tokens and marks it as used. Returns its length, or 0. */
static int take(const struct tokens *name, const struct tokens *word, bool used[MOST_TOKENS])
{
    for (int first = 0; first + word->count <= name->count; first++) {
        int same = 0;
        while (same < word->count && !used[first + same] &&
               !strcmp(name->text[first + same], word->text[same]))
            same++;
        if (same == word->count) {
            memset(used + first, true, same);
            return same;
        }
    }
    return 0;
}

static bool is_filler(const char *token)
{
    static const char *const fillers[] = {
        "nvidia", "amd", "intel", "habana", "tesla",  "geforce", "instinct",
        "rtx",    "dgx", "hgx",   "sxm",    "oam",    "hbm",     "e",
        "gb",     "gib", "g",     "gpu",    "per",    "pcie",    "nvlink",
        "w",      "h",   "ls",    "vf",     "tensor", "core",    "superchip"};
    for (int i = 0; i < PT_COUNT(fillers); i++)
        if (!strcmp(token, fillers[i]))
            return true;
    return false;
}

/* Whether what a pattern left over could be said of `kind`: "A100-SXM-64GB" is not our A100. */
static bool rest_agrees(const struct tokens *name, const bool used[MOST_TOKENS],
                        const struct pt_device_kind *kind)
{
    for (int i = 0; i < name->count; i++) {
        const char *token = name->text[i], *next = name->text[i + 1];
        int64_t number;
        if (used[i])
            continue;
        if (!pt_parse_integer(token, 0, INT32_MAX, &number)) {
            if (!is_filler(token))
                return false;
        } else if (!strcmp(next, "gb") || !strcmp(next, "gib") || !strcmp(next, "g")) {
            if (fabs((double)(number << 30) / kind->memory - 1) > 0.1)
                return false;
        }
    }
    return true;
}

/* Whether a word that starts so could be in the name. Most cannot, and need no tokenising. */
static bool may_start(const struct tokens *name, unsigned char first)
{
    for (int i = 0; i < name->count; i++)
        if (name->text[i][0] == tolower(first))
            return true;
    return !isalnum(first);
}

/* How many of the name's tokens the words of one pattern explain; 0 unless all are there. */
static int match_pattern(const struct tokens *name, const char *pattern,
                         const struct pt_device_kind *kind)
{
    bool used[MOST_TOKENS] = {0};
    int total = 0;
    while (*(pattern += strspn(pattern, " ")) && *pattern != '|') {
        if (!may_start(name, (unsigned char)*pattern))
            return 0;
        size_t length = strcspn(pattern, " |");
        struct tokens word = tokenise(pattern, length);
        int taken = take(name, &word, used);
        if (!taken)
            return 0;
        total += taken;
        pattern += length;
    }
    return total > 0 && rest_agrees(name, used, kind) ? total : 0;
}

static int match_kind(const struct tokens *name, const struct pt_device_kind *kind)
{
    int64_t best = match_pattern(name, kind->name, kind);
    for (const char *pattern = kind->matches; pattern; pattern = strchr(pattern, '|')) {
        pattern += *pattern == '|';
        best = pt_max(best, match_pattern(name, pattern, kind));
    }
    return (int)best;
}

/* Dice's coefficient over pairs of letters, which minds neither their order nor any prefix. */
static double likeness(const char *a, const char *b)
{
    int shared = 0;
    for (const char *at = b; at[0] && at[1]; at++)
        shared += strcasestr(a, (const char[]){at[0], at[1], '\0'}) != NULL;
    return (shared + (tolower((unsigned char)*a) == tolower((unsigned char)*b))) /
           (double)(strlen(a) + strlen(b));
}

static void refuse_name(const struct pt_device_kinds *kinds, const char *name,
                        struct pt_error *error)
{
    char nearest[SUGGESTIONS * (PT_KIND_NAME_SIZE + 2)] = "";
    const char *chosen[SUGGESTIONS] = {0};
    for (int n = 0; n < SUGGESTIONS; n++) {
        for (int i = 0; i < kinds->count; i++) {
            const char *known = kinds->kinds[i].name;
            bool passed_over = !strcmp(known, PT_SANDBOX_PRESET);
            for (int earlier = 0; earlier < n; earlier++)
                passed_over |= chosen[earlier] == known;
            if (!passed_over && (!chosen[n] || likeness(name, known) > likeness(name, chosen[n])))
                chosen[n] = known;
        }
        pt_append(nearest, sizeof nearest, "%s%s", n ? ", " : "", chosen[n]);
    }
    pt_error_set(error, PT_BAD_INPUT,
                 "unknown device \"%.80s\"; the nearest known are %s. Describe another in a file "
                 "for --devices",
                 name, nearest);
}

static const struct pt_device_kind *best_match(const struct pt_device_kinds *kinds,
                                               const char *name, size_t length)
{
    struct tokens tokens = tokenise(name, length);
    const struct pt_device_kind *found = NULL;
    int best = 0;
    for (int i = 0; i < kinds->count; i++) {
        const struct pt_device_kind *kind = &kinds->kinds[i];
        if (!strcasecmp(kind->name, name))
            return kind;
        int score = match_kind(&tokens, kind);
        if (score > best) {
            best = score;
            found = kind;
        }
    }
    return found;
}

const struct pt_device_kind *pt_device_kind_find(const struct pt_device_kinds *kinds,
                                                 const char *name, struct pt_error *error)
{
    const struct pt_device_kind *found = best_match(kinds, name, strlen(name));
    /* The PCI database names the chip, and then the product in brackets. */
    for (const char *at = strchr(name, '['); at && !found; at = strchr(at + 1, '['))
        found = best_match(kinds, at, strcspn(at, "]"));
    if (!found)
        refuse_name(kinds, name, error);
    return found;
}

void pt_device_kinds_rate(const struct pt_device_kinds *kinds, struct pt_node *node)
{
    const struct pt_device_kind *kind = NULL;
    for (struct pt_gpu *gpu = node->gpus; gpu < node->gpus + node->gpu_count; gpu++) {
        struct pt_error unknown;
        if (gpu == node->gpus || strcmp(gpu->model, gpu[-1].model) != 0)
            kind = pt_device_kind_find(kinds, gpu->model, &unknown);
        if (!kind)
            continue;
        gpu->memory_mib = (int)fmin(kind->memory / (1 << 20), INT_MAX);
        gpu->gflops = (int)fmin(kind->sustained[PT_PRECISION_16] / 1e9, INT_MAX);
    }
}
