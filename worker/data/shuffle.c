#include "worker/data/shuffle.h"

#include "common/arithmetic.h"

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
