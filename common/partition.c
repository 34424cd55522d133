#include "common/partition.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/text.h"

bool pt_partition_append(struct pt_partition *partition, int value, int repeat)
{
    bool same = partition->count > 0 && partition->runs[partition->count - 1].value == value;
    if ((!same && partition->count == PT_MOST_RUNS) ||
        repeat > PT_LARGEST_PART - pt_partition_length(partition))
        return false;
    if (!same)
        partition->runs[partition->count++] = (struct pt_partition_run){value, 0};
    partition->runs[partition->count - 1].repeat += repeat;
    return true;
}

/* Moves past the number and any spaces around it. 0 if there is none in range. */
static int take_number(const char **text)
{
    char *end;
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return 0;
    long number = strtol(*text, &end, 10);
    *text = end + strspn(end, " ");
    return number > PT_LARGEST_PART ? 0 : (int)number;
}

bool pt_partition_parse(const char *text, struct pt_partition *partition)
{
    *partition = (struct pt_partition){.measured = !strcmp(text, "auto")};
    if (partition->measured)
        return true;
    for (;; text++) {
        int value = take_number(&text), repeat = 1;
        if (*text == 'x') {
            text++;
            repeat = take_number(&text);
        }
        if (!value || !repeat || !pt_partition_append(partition, value, repeat))
            return false;
        if (*text != ':')
            return !*text;
    }
}

const char *pt_partition_format(const struct pt_partition *partition,
                                char text[PT_PARTITION_TEXT_SIZE])
{
    text[0] = '\0';
    if (partition->measured)
        pt_append(text, PT_PARTITION_TEXT_SIZE, "auto");
    for (int i = 0; i < partition->count; i++) {
        struct pt_partition_run run = partition->runs[i];
        pt_append(text, PT_PARTITION_TEXT_SIZE, "%s%d", i ? ":" : "", run.value);
        if (run.repeat == 2)
            pt_append(text, PT_PARTITION_TEXT_SIZE, ":%d", run.value);
        else if (run.repeat > 2)
            pt_append(text, PT_PARTITION_TEXT_SIZE, "x%d", run.repeat);
    }
    return text;
}

int pt_partition_length(const struct pt_partition *partition)
{
    int length = 0;
    for (int i = 0; i < partition->count; i++)
        length += partition->runs[i].repeat;
    return length;
}

int64_t pt_partition_sum(const struct pt_partition *partition, int entries)
{
    int64_t sum = 0;
    for (int i = 0; i < partition->count && entries > 0; entries -= partition->runs[i++].repeat)
        sum += partition->runs[i].value * pt_min(partition->runs[i].repeat, entries);
    return sum;
}

int pt_partition_at(const struct pt_partition *partition, int index)
{
    return (int)(pt_partition_sum(partition, index + 1) - pt_partition_sum(partition, index));
}

int pt_partition_share(const struct pt_partition *partition, int entries, int total)
{
    __extension__ typedef __int128 wide; /* the sums take 40 bits, and the total 31 */
    wide all = pt_max(pt_partition_sum(partition, INT_MAX), 1);
    return (int)(((wide)pt_partition_sum(partition, entries) * total + all / 2) / all);
}
