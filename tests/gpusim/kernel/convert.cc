/* cvt to the 8-bit types, as the PTX manual has it. */
#include <algorithm>
#include <cmath>

#include "tests/gpusim/kernel/instructions.h"

namespace gpusim
{

int architecture;

uint32_t convert_to_fp8(float x, int exponent_bits)
{
    if (std::isnan(x))
        return 0x7f;
    const int mantissa_bits = 7 - exponent_bits, least_exponent = 2 - (1 << (exponent_bits - 1));
    const float size = std::min(std::fabs(x), exponent_bits == 4 ? 448.0F : 57344.0F);
    const int exponent = size == 0 ? least_exponent : std::max(std::ilogb(size), least_exponent);
    /* The count has the hidden bit, and so carries into the exponent's field. */
    const long steps = std::lrint(std::scalbn(size, mantissa_bits - exponent));
    return (std::signbit(x) ? 0x80 : 0) | (((exponent - least_exponent) << mantissa_bits) + steps);
}

} // namespace gpusim
