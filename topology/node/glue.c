#include "topology/node/glue.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"

#define DIGITS "0123456789"

enum {
    FEWEST_CPUS = 4, /* that a list must keep when it is cut */
    LONGEST_RANGE = 512,
    LONGEST_LIST = 1024, /* characters, in which a cut is looked for */
};

/* The length of the name or link that `word` starts with; or 0. */
static size_t cell_length(const char *word)
{
    static const char *const plain[] = {"SYS", "SOC", "NODE", "PHB",  "C2C",     "PXB",
                                        "PIX", "X",   "CPU",  "NUMA", "Affinity"};
    static const char *const numbered[] = {"NV", "GPU", "NIC", "mlx4_", "mlx5_", "mlx5_bond_"};
    for (int i = 0; i < PT_COUNT(numbered); i++) {
        size_t length = strlen(numbered[i]);
        if (!strncasecmp(word, numbered[i], length) && isdigit((unsigned char)word[length]))
            return length + strspn(word + length, DIGITS);
    }
    for (int i = 0; i < PT_COUNT(plain); i++)
        if (!strncasecmp(word, plain[i], strlen(plain[i])))
            return strlen(plain[i]);
    return 0;
}

/* Where a second cell starts; or 0. Only an earlier link tells where "NV180-23" comes apart. */
static size_t find_seam(const char *word, const char *last_nvlink)
{
    size_t length = cell_length(word), known = strlen(last_nvlink);
    const char *rest = word + length;
    if (length && (cell_length(rest) || isdigit((unsigned char)*rest) || !strcasecmp(rest, "GPU") ||
                   !strcasecmp(rest, "N/A")))
        return length;
    return known && length > known && *rest && strchr("-,", *rest) &&
                   !strncasecmp(word, last_nvlink, known)
               ? known
               : 0;
}

/* Makes two words of one. */
static void split(struct pt_words *line, int at, char *first, char *second)
{
    memmove(&line->words[at + 1], &line->words[at], (size_t)(line->count++ - at) * sizeof first);
    line->words[at] = first;
    line->words[at + 1] = second;
}

void pt_unglue_cells(struct pt_words *line, struct pt_glue *glue)
{
    const char *last_nvlink = "";
    for (int i = 0; i < line->count && line->count < PT_MAX_WORDS; i++) {
        char *word = line->words[i], *spare = glue->cells[i];
        size_t seam = find_seam(word, last_nvlink), numbers = strspn(word, DIGITS ",-");
        if (seam && seam < sizeof glue->cells[i]) {
            snprintf(spare, seam + 1, "%s", word);
            split(line, i, spare, word + seam);
        } else if (numbers && !strncasecmp(word + numbers, "N/A", 3)) {
            word[numbers] = '\0';
            split(line, i, word, memcpy(spare, "N/A", sizeof "N/A"));
        }
        if (pt_word_number(line->words[i], "NV") > 0)
            last_nvlink = line->words[i];
    }
}

struct shape {
    bool rising;  /* it is a list as nvidia-smi writes them */
    bool regular; /* and one that a whole NUMA node would have */
    long cpus;
};

/* Such a node has equal ranges, evenly spaced, each at a multiple of its even length. */
static struct shape shape_of(const char *list, size_t length)
{
    char text[LONGEST_LIST], *at = text;
    snprintf(text, sizeof text, "%.*s", (int)length, list);
    struct shape shape = {.regular = true};
    for (long ranges = 0, before = -1, size = 0, stride = 0;; ranges++, at++) {
        long first = isdigit((unsigned char)*at) ? strtol(at, &at, 10) : -1, last = first;
        if (*at == '-')
            last = isdigit((unsigned char)*++at) ? strtol(at, &at, 10) : -1;
        if (first <= before || last < first || last >= PT_MAX_CPUS || (*at && *at != ','))
            return (struct shape){0};
        size = ranges ? size : last - first + 1;
        stride = ranges == 1 ? last - before : stride;
        shape.regular &= last - first + 1 == size && first % size == 0 && size <= LONGEST_RANGE &&
                         (size == 1 || size % 2 == 0) && (!ranges || last - before == stride);
        shape.cpus += last - first + 1;
        before = last;
        if (!*at)
            return (struct shape){true, shape.regular, shape.cpus};
    }
}

enum pt_cpu_cell pt_unglue_cpus(char *cpus)
{
    size_t length = strlen(cpus);
    struct shape whole = shape_of(cpus, length);
    if (whole.regular || length >= LONGEST_LIST || !isdigit((unsigned char)*cpus))
        return PT_CPUS_WHOLE;
    bool could_be_cut = false;
    for (size_t cut = length - 1; cut > 0; cut--) {
        struct shape first = shape_of(cpus, cut);
        if (!first.rising || !shape_of(cpus + cut, length - cut).rising)
            continue;
        if (first.regular && first.cpus >= FEWEST_CPUS) {
            cpus[cut] = '\0';
            return PT_CPUS_UNGLUED;
        }
        could_be_cut = true;
    }
    return could_be_cut ? PT_CPUS_IN_DOUBT : PT_CPUS_WHOLE;
}
