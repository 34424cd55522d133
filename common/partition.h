/* Uneven work: one number for each stage or replica, as in split=10:14 or shares=3x16:2x16. */
#ifndef PENTAD_COMMON_PARTITION_H
#define PENTAD_COMMON_PARTITION_H

#include <stdbool.h>
#include <stdint.h>

enum {
    PT_MOST_RUNS = 24,
    PT_LARGEST_PART = 1 << 20,
    PT_PARTITION_TEXT_SIZE = 16 * PT_MOST_RUNS, /* holds any formatted list */
};

/* Zeroed, it is not given, and work is divided evenly. */
struct pt_partition {
    bool measured; /* "auto": the worker will fill in the list when it starts */
    int count;
    struct pt_partition_run {
        int value, repeat;
    } runs[PT_MOST_RUNS]; /* neighbours differ in value */
};

/* Adds `repeat` entries. False if that makes too many runs, or over PT_LARGEST_PART entries. */
bool pt_partition_append(struct pt_partition *partition, int value, int repeat);

/* False unless `text` is "auto", or numbers from 1 with colons between, each perhaps with "xN". */
bool pt_partition_parse(const char *text, struct pt_partition *partition);
/* The inverse. Returns `text`. */
const char *pt_partition_format(const struct pt_partition *partition,
                                char text[PT_PARTITION_TEXT_SIZE]);

static inline bool pt_partition_given(const struct pt_partition *partition)
{
    return partition->measured || partition->count > 0;
}

int pt_partition_length(const struct pt_partition *partition);

/* The sum of the first `entries`, or of all if there are fewer. */
int64_t pt_partition_sum(const struct pt_partition *partition, int entries);
int pt_partition_at(const struct pt_partition *partition, int index);

/* How much of `total` the first `entries` get, taking the list as a ratio, to the nearest whole. */
int pt_partition_share(const struct pt_partition *partition, int entries, int total);

#endif
