/* Seeded orders. Not std::shuffle, whose result differs from one C++ library to the next. */
#ifndef PENTAD_TESTS_GPUSIM_MACHINE_RANDOM_H
#define PENTAD_TESTS_GPUSIM_MACHINE_RANDOM_H

#include <cstdint>
#include <random>
#include <vector>

namespace gpusim
{

class Random
{
  public:
    /* Each occasion has its own sequence, so that no order depends on another's timing. */
    Random(uint64_t seed, uint64_t occasion)
    {
        std::seed_seq words{seed, seed >> 32, occasion};
        engine.seed(words);
    }

    uint64_t below(uint64_t bound)
    {
        return engine() % bound;
    }

    template <typename T>
    void shuffle(std::vector<T> &items)
    {
        for (size_t left = items.size(); left > 1; left--)
            std::swap(items[left - 1], items[below(left)]);
    }

  private:
    std::minstd_rand engine;
};

} // namespace gpusim

#endif
