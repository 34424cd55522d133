/* The bank conflicts of each way in which attention and the grouped matmul touch a tile. */
#include <csetjmp>
#include <cstdarg>
#include <cstddef>
#include <cstdint>

#include "kernels/gpu/swizzle.cuh"
#include "tests/gpusim/kernel/banks.h"

extern "C" {
#include <cmocka.h>
}

using namespace pt;

namespace
{

constexpr int ROWS = 256; /* more than any tile has */

template <int Width>
struct unswizzled : swizzle<Width> {
    static int offset(place at)
    {
        return at.row * swizzle<Width>::ROW_BYTES + at.chunk * 16 + at.word * 4;
    }
};

/* The worst of `count` instructions, given each one's address(instruction, lane). */
template <typename Address>
int worst_ways(int count, unsigned bytes, Address address)
{
    int worst = 0;
    for (int instruction = 0; instruction < count; instruction++) {
        std::array<uintptr_t, 32> addresses = {};
        for (int lane = 0; lane < 32; lane++)
            addresses[lane] = address(instruction, lane);
        worst = std::max(worst, gpusim::bank_ways(addresses, bytes));
    }
    return worst;
}

/* ldmatrix, turned or not, on every square. */
template <typename Layout>
int ways_to_load(place (*order)(int lane))
{
    constexpr int ACROSS = Layout::CHUNKS / 2;
    return worst_ways(ROWS / SLAB * ACROSS, 16, [&](int square, int lane) {
        const int down = square / ACROSS, across = square % ACROSS;
        const place own = order(lane);
        const int offset =
            Layout::varying_part(Layout::offset(own), across) + Layout::constant_part(down, across);
        assert_int_equal(offset,
                         Layout::offset({own.row + down * SLAB, own.chunk + 2 * across, 0}));
        return offset;
    });
}

/* cp.async on the way in, and the 16-byte reads on the way out. */
template <typename Layout>
int ways_to_copy()
{
    constexpr int PANELS = Layout::CHUNKS / Layout::PANEL_CHUNKS;
    return worst_ways(ROWS * Layout::CHUNKS / 32, 16, [](int i, int lane) {
        return Layout::offset(
            Layout::in_order(i / PANELS * 32 + lane, i % PANELS * Layout::PANEL_CHUNKS));
    });
}

/* The 4-byte stores of results. */
template <typename Layout>
int ways_to_store()
{
    return worst_ways(ROWS / 8 * Layout::CHUNKS, 4, [](int i, int lane) {
        return Layout::offset(result_pair(lane, i / Layout::CHUNKS, i % Layout::CHUNKS));
    });
}

template <int Width>
void no_access_has_a_conflict(void **)
{
    assert_int_equal(ways_to_load<swizzle<Width>>(down_then_across), 1);
    assert_int_equal(ways_to_load<swizzle<Width>>(across_then_down), 1);
    assert_int_equal(ways_to_copy<swizzle<Width>>(), 1);
    assert_int_equal(ways_to_store<swizzle<Width>>(), 1);
}

template <int Width>
void without_the_swizzle_eight_rows_collide(void **)
{
    assert_int_equal(ways_to_load<unswizzled<Width>>(down_then_across), 8);
    assert_int_equal(ways_to_load<unswizzled<Width>>(across_then_down), 8);
    assert_int_equal(ways_to_store<unswizzled<Width>>(), 8);
}

/* A broadcast is free, and a stride collides as often as it shares a factor with 32. */
void strides_collide_as_they_should(void **)
{
    auto with_stride = [](int words) {
        return worst_ways(1, 4, [=](int, int lane) { return 4 * words * lane; });
    };
    assert_int_equal(with_stride(0), 1);
    assert_int_equal(with_stride(1), 1);
    assert_int_equal(with_stride(2), 2);
    assert_int_equal(with_stride(3), 1);
}

} // namespace

int main()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(no_access_has_a_conflict<64>),
        cmocka_unit_test(no_access_has_a_conflict<128>),
        cmocka_unit_test(no_access_has_a_conflict<192>),
        cmocka_unit_test(no_access_has_a_conflict<256>),
        cmocka_unit_test(without_the_swizzle_eight_rows_collide<64>),
        cmocka_unit_test(without_the_swizzle_eight_rows_collide<128>),
        cmocka_unit_test(strides_collide_as_they_should),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
