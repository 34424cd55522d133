#include "worker/data/order.h"

#include "common/arithmetic.h"

/* How many of the first `number` draws go to `part`: its share of them, rounded. */
static int64_t share_of(int64_t number, int64_t part, int64_t total)
{
    return (int64_t)(((__int128)number * part + total / 2) / total);
}

/* Each halving of the sources deals its draws out as Bresenham's line does its steps. */
struct pt_draw pt_mixture_draw(const int64_t *bounds, int count, int64_t number)
{
    int low = 0;
    for (int high = count; high - low > 1;) {
        int middle = (low + high) / 2;
        int64_t part = bounds[middle] - bounds[low], total = bounds[high] - bounds[low];
        int64_t earlier = share_of(number, part, total);
        if (share_of(number + 1, part, total) > earlier) {
            high = middle;
            number = earlier;
        } else {
            low = middle;
            number -= earlier;
        }
    }
    return (struct pt_draw){.source = low, .number = number};
}

/* Networks on halves of one or two bits favour some orders, so small counts borrow a wider one. */
enum { ROUNDS = 8, MIN_HALF_BITS = 3 };

/* A Feistel network: a permutation of the numbers of 2 * half_bits bits, whatever the mixer. */
static uint64_t permute(uint64_t value, int half_bits, uint64_t key)
{
    uint64_t mask = ((uint64_t)1 << half_bits) - 1;
    uint64_t left = value >> half_bits, right = value & mask;
    for (int round = 0; round < ROUNDS; round++) {
        key = pt_mix64(key);
        uint64_t mixed = left ^ (pt_mix64(key ^ right) & mask);
        left = right;
        right = mixed;
    }
    return left << half_bits | right;
}

int64_t pt_shuffle(int64_t position, int64_t count, uint64_t key)
{
    int half_bits = MIN_HALF_BITS;
    while (half_bits < 32 && (uint64_t)(count - 1) >> 2 * half_bits)
        half_bits++;

    /* Walks the cycle through `position` until it is back in range, which keeps a permutation. */
    uint64_t value = (uint64_t)position;
    do
        value = permute(value, half_bits, key);
    while (value >= (uint64_t)count);
    return (int64_t)value;
}
