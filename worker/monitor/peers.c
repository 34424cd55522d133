#include "worker/monitor/peers.h"

#include <math.h>
#include <stdlib.h>

static int by_work(const void *a, const void *b, void *ranks)
{
    uint64_t one = ((const struct pt_rank_info *)ranks)[*(const int *)a].work;
    uint64_t other = ((const struct pt_rank_info *)ranks)[*(const int *)b].work;
    return (one > other) - (one < other);
}

int pt_peers_open(struct pt_peers *peers, const struct pt_rank_info *ranks, int world,
                  struct pt_error *error)
{
    *peers =
        (struct pt_peers){world, ranks, calloc(world, sizeof(int)), calloc(world, sizeof(float))};
    if (!peers->order || !peers->scratch)
        return pt_out_of_memory(error);
    for (int rank = 0; rank < world; rank++)
        peers->order[rank] = rank;
    qsort_r(peers->order, world, sizeof *peers->order, by_work, (void *)ranks);
    return 0;
}

void pt_peers_close(struct pt_peers *peers)
{
    free(peers->order);
    free(peers->scratch);
}

/* Hoare's selection. Not qsort(), which allocates, and would keep rank 0's device idle longer. */
static float select_nth(float *values, int count, int nth)
{
    for (int low = 0, high = count - 1; low < high;) {
        float pivot = values[nth];
        int i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (values[j] > pivot)
                j--;
            if (i <= j) {
                float swapped = values[i];
                values[i++] = values[j];
                values[j--] = swapped;
            }
        }
        low = j < nth ? i : low;
        high = nth < i ? j : high;
    }
    return values[nth];
}

/* Of the ranks from order[first] up to order[end]. */
static float median(const struct pt_peers *peers, const float *values, int first, int end)
{
    int count = 0;
    for (int i = first; i < end; i++)
        if (!isnan(values[peers->order[i]]))
            peers->scratch[count++] = values[peers->order[i]];
    return count ? select_nth(peers->scratch, count, (count - 1) / 2) : NAN;
}

float pt_peers_median_of_all(const struct pt_peers *peers, const float *values)
{
    return median(peers, values, 0, peers->world);
}

void pt_peers_medians(const struct pt_peers *peers, const float *values, float *medians)
{
    const int *order = peers->order;
    for (int first = 0, end = 0; first < peers->world;) {
        while (end < peers->world &&
               peers->ranks[order[end]].work == peers->ranks[order[first]].work)
            end++;
        for (float middle = median(peers, values, first, end); first < end; first++)
            medians[order[first]] = middle;
    }
}
