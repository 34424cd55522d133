/* cvt to the 8-bit and 4-bit types, as the PTX manual has it. */
#include <algorithm>
#include <cmath>

#include "tests/gpusim/kernel/instructions.h"

namespace gpusim
{

int architecture;

uint32_t convert(float x, int exponent_bits, int mantissa_bits)
{
    const uint32_t sign = 1U << (exponent_bits + mantissa_bits);
    if (std::isnan(x))
        return sign - 1;
    const float largest = exponent_bits == 2 ? 6.0F : exponent_bits == 4 ? 448.0F : 57344.0F;
    const float size = std::min(std::fabs(x), largest);
    const int least_exponent = 2 - (1 << (exponent_bits - 1));
    const int exponent = size == 0 ? least_exponent : std::max(std::ilogb(size), least_exponent);
    /* The count has the hidden bit, and so carries into the exponent's field. */
    const long steps = std::lrint(std::scalbn(size, mantissa_bits - exponent));
    return (std::signbit(x) ? sign : 0) | (((exponent - least_exponent) << mantissa_bits) + steps);
}

} // namespace gpusim
