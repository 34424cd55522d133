/*
 * Quantising to the narrow types. A block puts a square of x in shared memory, and makes its part
 * of both results from that. If x is the result of a norm or an activation, the square is computed
 * from their inputs, and x is never written. Where the tensor has a scale, a first kernel goes over
 * the squares for the maximum.
 */
#include "kernels/gpu/activation.cuh"
#include "kernels/gpu/norm.cuh"
#include "kernels/gpu/square.cuh"
#include "kernels/narrow.h"

using namespace pt;

constexpr int SIDE = square::SIDE, RUN = square::RUN, RUNS = square::RUNS;
static_assert(RUN == PT_HADAMARD && RUN == 2 * VECTOR);

/* Blocks on an SM, so that some are reading while the others compute. */
constexpr int RESIDENT = 3;
constexpr int MOST_MAXIMA = 2 * square::THREADS;

/* A pt_quantize that holds what that points to. */
struct quantization {
    pt_narrow out, transposed;
    pt_rounding rounding;
    int rows, cols;
    enum { AS_IT_IS, NORM, ACTIVATION, ACTIVATION_BACKWARD } step; /* from `input` to x */
    pt_tensor input;
    pt_norm norm;
    pt_tensor dout;
    bool silu, gated; /* otherwise GELU by tanh */
    int width;        /* of the activation's result */
    uint2 *maxima;    /* for each block of the first kernel, those of the two results */
    int maxima_count;
};

struct shared_square {
    char bytes[square::BYTES];
    uint32_t maxima[RUNS][RUNS]; /* of each 16 x 16 */
    /* For stochastic rounding: by term() for each result's terms, and in order for its lines. */
    uint32_t term_keys[2][SIDE], line_keys[2][SIDE];
    uint2 partial[square::THREADS / WARP];

    static PT_DEVICE int term(int run, int i)
    {
        return i * RUNS + run;
    }
};

struct corner {
    int top, left;
};

static PT_DEVICE uint32_t larger(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

static PT_DEVICE uint32_t larger_than_lane(uint32_t value, int distance)
{
    return larger(value, (uint32_t)__shfl_xor_sync(ALL_LANES, (int)value, distance));
}

/* Within each aligned run of so many lanes. */
template <int Lanes>
static PT_DEVICE uint32_t largest_of_lanes(uint32_t value)
{
    PT_UNROLL
    for (int distance = 1; distance < Lanes; distance *= 2)
        value = larger_than_lane(value, distance);
    return value;
}

/* At most once in a kernel. */
static PT_DEVICE uint2 largest_of_block(shared_square &shared, uint2 own)
{
    own = {largest_of_lanes<WARP>(own.x), largest_of_lanes<WARP>(own.y)};
    if (lane_index() == 0)
        shared.partial[warp_index()] = own;
    __syncthreads();
    PT_UNROLL
    for (const uint2 &other : shared.partial)
        own = {larger(own.x, other.x), larger(own.y, other.y)};
    return own;
}

/*
 * Puts make(read(row)) in this thread's columns of its rows, and zeros beyond x. `Ahead` rows are
 * read before the first is made. Returns the largest magnitude.
 */
template <int Ahead, typename Read, typename Make>
static PT_DEVICE uint32_t fill_rows(shared_square &shared, int top, int rows, Read read, Make make)
{
    uint32_t maximum = 0;
    PT_NO_UNROLL
    for (int first = 0; first < square::WRITES; first += Ahead) {
        decltype(read(0)) inputs[Ahead] = {};
        PT_UNROLL
        for (int i = 0; i < Ahead; i++)
            if (const int row = top + square::written_row(threadIdx.x, first + i); row < rows)
                inputs[i] = read(row);
        PT_UNROLL
        for (int i = 0; i < Ahead; i++) {
            const int row = square::written_row(threadIdx.x, first + i);
            const uint4 packed = top + row < rows ? make(inputs[i]) : uint4{};
            const int offset = square::offset(row, square::written_col(threadIdx.x));
            *reinterpret_cast<uint4 *>(shared.bytes + offset) = packed;
            const vector x = unpack(packed);
            PT_UNROLL
            for (int j = 0; j < VECTOR; j++)
                maximum = larger(maximum, pt_magnitude(x[j]));
        }
    }
    return maximum;
}

static PT_DEVICE uint32_t fill_normed(const quantization &op, shared_square &shared, int top,
                                      int rows, int col)
{
    struct inputs {
        uint4 x;
        float mean, rstd;
    };
    const bool centred = op.norm.kind == PT_LAYER_NORM;
    const vector weight = weight_at(op.norm, col);
    const vector bias = centred ? load(at(op.norm.bias, 0, col)) : vector{};
    return fill_rows<4>(
        shared, top, rows,
        [&](int row) {
            const float *stats = at<float>(op.norm.stats, row);
            return inputs{load_packed(at(op.input, row, col)), stats[0], stats[1]};
        },
        [&](const inputs &in) {
            return pack(apply_norm(unpack(in.x), in.mean, in.rstd, weight, centred, bias));
        });
}

/*
 * The two halves of a gated gradient are in different squares, which both read the gate and dout.
 * Those run at about the same time, so the second finds them in the cache.
 */
static PT_DEVICE uint32_t fill_activated(const quantization &op, shared_square &shared, int top,
                                         int rows, int col)
{
    struct inputs {
        uint4 x, up, dout;
    };
    const bool backward = op.step == quantization::ACTIVATION_BACKWARD, of_up = col >= op.width;
    const int own = of_up ? col - op.width : col;
    auto make = [&](auto function, const inputs &in) {
        using passes = activation<decltype(function)>;
        const vector x = unpack(in.x), up = unpack(in.up), dout = unpack(in.dout);
        return pack(!backward ? passes::forward(x, op.gated, up)
                    : of_up   ? passes::dup(x, dout)
                              : passes::dx(x, op.gated, up, dout));
    };
    return fill_rows<4>(
        shared, top, rows,
        [&](int row) {
            const bf16 *x = at(op.input, row, own);
            return inputs{load_packed(x), op.gated && !of_up ? load_packed(x + op.width) : uint4{},
                          backward ? load_packed(at(op.dout, row, own)) : uint4{}};
        },
        [&](const inputs &in) { return op.silu ? make(silu(), in) : make(tanh_gelu(), in); });
}

/* Block-wide, but with no barrier. Returns the largest magnitude that this thread has written. */
static PT_DEVICE uint32_t fill(const quantization &op, shared_square &shared, corner at_x)
{
    const int wanted = at_x.left + square::written_col(threadIdx.x);
    const int rows = wanted < op.cols ? op.rows : 0, col = wanted < op.cols ? wanted : 0;
    if (op.step == quantization::NORM)
        return fill_normed(op, shared, at_x.top, rows, col);
    if (op.step != quantization::AS_IT_IS)
        return fill_activated(op, shared, at_x.top, rows, col);
    return fill_rows<square::WRITES>(
        shared, at_x.top, rows, [&](int row) { return load_packed(at(op.input, row, col)); },
        [](uint4 x) { return x; });
}

/* This thread's 16 terms of a line. */
struct run_of_terms {
    float terms[RUN];

    PT_DEVICE run_of_terms(const shared_square &shared, bool transposed, int line)
    {
        const int first = square::read_run(threadIdx.x) * RUN;
        if (transposed) {
            const auto *column =
                reinterpret_cast<const bf16 *>(shared.bytes + square::offset(first, line));
            PT_UNROLL
            for (int i = 0; i < RUN; i++)
                terms[i] = to_float(column[(ptrdiff_t)i * SIDE]);
            return;
        }
        PT_UNROLL
        for (int half = 0; half < RUN; half += VECTOR) {
            const vector x = load(
                reinterpret_cast<const bf16 *>(shared.bytes + square::offset(line, first + half)));
            PT_UNROLL
            for (int i = 0; i < VECTOR; i++)
                terms[half + i] = x[i];
        }
    }

    PT_DEVICE uint32_t maximum() const
    {
        uint32_t most = 0;
        PT_UNROLL
        for (float term : terms)
            most = larger(most, pt_magnitude(term));
        return most;
    }
};

static PT_ANYWHERE int squares_in(int length)
{
    return (length + SIDE - 1) / SIDE;
}

static PT_DEVICE corner corner_of(const quantization &op, int number)
{
    return {number / squares_in(op.cols) * SIDE, number % squares_in(op.cols) * SIDE};
}

/* From the end: that of x was written last and may be in the cache, and its start is read next. */
static __global__ void __launch_bounds__(square::THREADS, RESIDENT) maximum_kernel(quantization op)
{
    shared_square &shared = *shared_memory<shared_square>();
    const bool rotates = op.transposed.format.hadamard;
    uint32_t plain = 0, rotated = 0;
    for (int number = squares_in(op.rows) * squares_in(op.cols) - 1 - (int)blockIdx.x; number >= 0;
         number -= (int)gridDim.x) {
        plain = larger(plain, fill(op, shared, corner_of(op, number)));
        if (!rotates)
            continue;
        __syncthreads();
        PT_NO_UNROLL
        for (int turn = 0; turn < square::READS; turn++) {
            run_of_terms run(shared, true, square::read_line(threadIdx.x, turn));
            pt_hadamard_rotate(run.terms);
            rotated = larger(rotated, run.maximum());
        }
        __syncthreads();
    }
    const uint2 largest = largest_of_block(shared, {plain, rotates ? rotated : plain});
    if (thread_index() == 0)
        op.maxima[blockIdx.x] = largest;
}

/* Half of the threads take a row of the square each, and the others a column. */
static PT_DEVICE void fill_keys(const pt_rounding &rounding, shared_square &shared, corner at_x)
{
    static_assert(square::THREADS == 2 * SIDE);
    const int i = thread_index() % SIDE, term = shared_square::term(i / RUN, i % RUN);
    if (thread_index() < SIDE) {
        shared.line_keys[0][i] = pt_rounding_row_seed(&rounding, false, at_x.top + i);
        shared.term_keys[1][term] = pt_rounding_row_seed(&rounding, true, at_x.top + i);
    } else {
        shared.term_keys[0][term] = shared.line_keys[1][i] =
            pt_rounding_column(&rounding, at_x.left + i);
    }
}

/* A square of one result. The compiler must know a block's width, since indices divide by it. */
template <pt_scaling Scaling, int BlockCols>
struct square_writer {
    static constexpr bool FOUR_BITS = Scaling == PT_E4M3_SCALES;
    static constexpr int LANES = BlockCols / RUN; /* that share a scale */

    const shared_square &shared;
    pt_narrow out;
    bool transposed;
    corner origin; /* in the result */

    PT_DEVICE pt_minifloat_info type() const
    {
        return pt_minifloat_info_of(FOUR_BITS                    ? PT_E2M1
                                    : Scaling != PT_TENSOR_SCALE ? PT_E4M3
                                                                 : out.format.element);
    }

    /* Warp-wide: of the block that the run is in. */
    PT_DEVICE uint32_t block_maximum(const run_of_terms &run, int line) const
    {
        const int own = square::read_run(threadIdx.x);
        if (out.format.block_rows == 1)
            return largest_of_lanes<LANES>(run.maximum());
        if (BlockCols == RUN)
            return transposed ? shared.maxima[own][line / RUN] : shared.maxima[line / RUN][own];
        uint32_t most = 0;
        PT_UNROLL
        for (int band = 0; band < RUNS; band++)
            most = larger(most, shared.maxima[band][own]);
        return largest_of_lanes<LANES>(most);
    }

    /* And the zeros that fill up the scales' layout. */
    PT_DEVICE void store_scale(uint32_t bits, int row, int col) const
    {
        const int rows = (int)out.rows, blocks = (int)out.depth / BlockCols;
        const int lane = square::read_run(threadIdx.x) % LANES, block = col / BlockCols;
        if (Scaling != PT_FP32_SCALES) {
            if (lane == 0 && block < (blocks + 3) / 4 * 4)
                static_cast<uint8_t *>(out.scales)[pt_scale_index(&out, row, block)] =
                    (uint8_t)(row < rows && block < blocks ? bits : 0);
            return;
        }
        auto *scales = static_cast<uint32_t *>(out.scales);
        if (out.format.block_rows == 1) {
            if (lane == 0 && row < (rows + 3) / 4 * 4)
                scales[pt_scale_index(&out, row, block)] = row < rows ? bits : 0;
        } else if (row == origin.top &&
                   (lane == 0 || (block == blocks - 1 && block % 4 + lane < 4))) {
            scales[pt_scale_index(&out, row, block + lane)] = lane == 0 ? bits : 0;
        }
    }

    /* Warp-wide. */
    PT_DEVICE pt_narrow_scale scale_of(const run_of_terms &run, int line,
                                       pt_narrow_scale tensor) const
    {
        const uint32_t maximum = block_maximum(run, line);
        return Scaling == PT_FP32_SCALES   ? pt_fp32_scale(type(), maximum)
               : Scaling == PT_E8M0_SCALES ? pt_e8m0_scale(type(), maximum)
                                           : pt_e4m3_scale(type(), maximum, tensor);
    }

    /* Packs code(i) for each term. */
    template <int Words, typename Code>
    static PT_DEVICE void pack_codes(uint32_t (&words)[Words], Code code)
    {
        constexpr int EACH = RUN / Words;
        PT_UNROLL
        for (int i = 0; i < RUN; i++)
            words[i / EACH] += code(i) << (i % EACH * 32 / EACH);
    }

    PT_DEVICE uint2 four_bit_codes(const float (&x)[RUN], int line) const
    {
        if (!out.format.stochastic && converts_to_fp4())
            return {pack_e2m1(x), pack_e2m1(x + VECTOR)};
        uint32_t words[2] = {};
        if (!out.format.stochastic) {
            pack_codes(words, [&](int i) { return pt_minifloat_nearest(type(), x[i]); });
            return {words[0], words[1]};
        }
        const uint32_t own = shared.line_keys[transposed][line];
        const uint32_t *keys = shared.term_keys[transposed];
        pack_codes(words, [&](int i) {
            const uint32_t key = keys[shared_square::term(square::read_run(threadIdx.x), i)];
            return pt_minifloat_stochastic(
                type(), x[i], pt_rounding_random(transposed ? key : own, transposed ? own : key));
        });
        return {words[0], words[1]};
    }

    PT_DEVICE uint4 eight_bit_codes(const float (&x)[RUN]) const
    {
        uint32_t words[4] = {};
        if (!converts_to_fp8()) {
            pack_codes(words, [&](int i) { return pt_minifloat_nearest(type(), x[i]); });
        } else if (Scaling == PT_TENSOR_SCALE && out.format.element == PT_E5M2) {
            PT_UNROLL
            for (int i = 0; i < RUN; i += 4)
                words[i / 4] = pack_e5m2(x[i], x[i + 1]) | pack_e5m2(x[i + 2], x[i + 3]) << 16;
        } else {
            PT_UNROLL
            for (int i = 0; i < RUN; i += 4)
                words[i / 4] = pack_e4m3(x[i], x[i + 1]) | pack_e4m3(x[i + 2], x[i + 3]) << 16;
        }
        return {words[0], words[1], words[2], words[3]};
    }

    PT_DEVICE void write_line(int line, pt_narrow_scale tensor) const
    {
        const int row = origin.top + line, col = origin.left + square::read_run(threadIdx.x) * RUN;
        run_of_terms run(shared, transposed, line);
        if (FOUR_BITS && out.format.hadamard)
            pt_hadamard_rotate(run.terms);
        pt_narrow_scale scale = tensor;
        if constexpr (Scaling != PT_TENSOR_SCALE) {
            scale = scale_of(run, line, tensor);
            store_scale(scale.bits, row, col);
        }
        if (row >= (int)out.rows || col >= (int)out.depth)
            return;
        PT_UNROLL
        for (float &term : run.terms)
            term *= scale.multiplier;
        const int64_t first = row * out.depth + col;
        if constexpr (FOUR_BITS)
            static_cast<uint2 *>(out.data)[first / RUN] = four_bit_codes(run.terms, line);
        else
            store_16_bytes(static_cast<char *>(out.data) + first, eight_bit_codes(run.terms));
    }

    /* Block-wide. `maximum` is the whole result's. */
    PT_DEVICE void write(uint32_t maximum)
    {
        out.format.scaling = Scaling;
        out.format.block_cols = BlockCols;
        out.format.block_rows = out.format.block_rows == 1 ? 1 : BlockCols;
        pt_narrow_scale tensor = {};
        if (Scaling == PT_TENSOR_SCALE || Scaling == PT_E4M3_SCALES) {
            tensor = FOUR_BITS ? pt_outer_scale(type(), maximum) : pt_fp32_scale(type(), maximum);
            if (origin.top == 0 && origin.left == 0 && thread_index() == 0)
                *out.tensor_scale = pt_float_of(tensor.bits);
        }
        PT_NO_UNROLL
        for (int turn = 0; turn < square::READS; turn++)
            write_line(square::read_line(threadIdx.x, turn), tensor);
    }
};

template <pt_scaling Scaling, int BlockCols>
static PT_DEVICE void write_both(const quantization &op, const shared_square &shared, corner at_x,
                                 uint2 maxima)
{
    PT_NO_UNROLL
    for (int side = 0; side < 2; side++) {
        square_writer<Scaling, BlockCols> writer = {shared, side ? op.transposed : op.out,
                                                    side == 1,
                                                    side ? corner{at_x.left, at_x.top} : at_x};
        if (writer.out.data)
            writer.write(side ? maxima.y : maxima.x);
    }
}

/* A block for each square. */
static __global__ void __launch_bounds__(square::THREADS, RESIDENT) quantize_kernel(quantization op)
{
    shared_square &shared = *shared_memory<shared_square>();
    const corner at_x = corner_of(op, (int)blockIdx.x);
    const pt_narrow_format &format = op.out.format;

    const uint32_t own = fill(op, shared, at_x);
    if (format.block_rows > 1) {
        const uint32_t largest = larger_than_lane(larger_than_lane(own, 1), 16);
        if (lane_index() < 16 && lane_index() % 2 == 0)
            shared.maxima[warp_index()][lane_index() / 2] = largest;
    }
    if (format.stochastic)
        fill_keys(op.rounding, shared, at_x);
    uint2 maxima = {0, 0};
    PT_UNROLL
    for (int first = 0; first < MOST_MAXIMA; first += square::THREADS) {
        const int i = first + thread_index();
        const uint2 other = i < op.maxima_count ? op.maxima[i] : uint2{0, 0};
        maxima = {larger(maxima.x, other.x), larger(maxima.y, other.y)};
    }
    if (op.maxima_count)
        maxima = largest_of_block(shared, maxima);
    __syncthreads();

    switch (format.scaling) {
    case PT_TENSOR_SCALE:
        return write_both<PT_TENSOR_SCALE, RUN>(op, shared, at_x, maxima);
    case PT_FP32_SCALES:
        return write_both<PT_FP32_SCALES, 128>(op, shared, at_x, maxima);
    case PT_E8M0_SCALES:
        return write_both<PT_E8M0_SCALES, 32>(op, shared, at_x, maxima);
    case PT_E4M3_SCALES:
        return write_both<PT_E4M3_SCALES, 16>(op, shared, at_x, maxima);
    }
}

/* Exact GELU costs more to compute again than to read, and only experts have the clamped SwiGLU. */
static bool fuse_activation(quantization &plan, pt_activation_kind kind, pt_tensor x, int64_t width)
{
    if (kind != PT_SILU && kind != PT_GELU_TANH)
        return false;
    plan.input = x;
    plan.silu = kind == PT_SILU;
    plan.gated = x.cols > width;
    plan.width = (int)width;
    return true;
}

/* Runs as much of the operation that makes x as the quantiser leaves. */
static void fuse(pt_device *device, const pt_quantize *op, quantization &plan)
{
    if (op->norm) {
        plan.step = quantization::NORM;
        plan.input = op->norm->branch.data ? op->norm->sum : op->norm->x;
        plan.norm = *op->norm;
        plan.norm.out.data = nullptr;
        pt_gpu_norm(device, &plan.norm);
    } else if (const pt_activation *forward = op->activation) {
        if (fuse_activation(plan, forward->function.kind, forward->x, forward->out.cols))
            plan.step = quantization::ACTIVATION;
        else
            pt_gpu_activation(device, forward);
    } else if (const pt_activation_backward *backward = op->activation_backward) {
        plan.dout = backward->dout;
        if (fuse_activation(plan, backward->function.kind, backward->x, backward->dout.cols))
            plan.step = quantization::ACTIVATION_BACKWARD;
        else
            pt_gpu_activation_backward(device, backward);
    }
}

/* What square_writer was instantiated for. */
static bool has_kernel(pt_narrow_format format, bool transposed)
{
    const bool plain = !format.stochastic && !format.hadamard;
    const bool whole = format.block_rows == 1 || format.block_rows == format.block_cols;
    switch (format.scaling) {
    case PT_TENSOR_SCALE:
        return plain && format.element != PT_E2M1;
    case PT_FP32_SCALES:
        return plain && whole && format.element == PT_E4M3 && format.block_cols == 128;
    case PT_E8M0_SCALES:
        return plain && format.block_rows == 1 && format.element == PT_E4M3 &&
               format.block_cols == 32;
    case PT_E4M3_SCALES:
        break;
    }
    return whole && format.element == PT_E2M1 && format.block_cols == 16 &&
           (!format.hadamard || (transposed && format.block_rows == 1));
}

void pt_gpu_quantize(pt_device *device, const pt_quantize *op)
{
    quantization plan = {};
    plan.out = op->out;
    plan.transposed = op->transposed;
    plan.rounding = op->rounding;
    plan.rows = (int)op->x.rows;
    plan.cols = (int)op->x.cols;
    plan.input = op->x;
    fuse(device, op, plan);
    if (!op->out.data && !op->transposed.data)
        return;
    if ((op->out.data && !has_kernel(op->out.format, false)) ||
        (op->transposed.data && !has_kernel(op->transposed.format, true)))
        pt_gpu_fail(device, "the GPU has no quantiser for this format");
    /* The kernels take from the first format what the two have in common. */
    if (!op->out.data)
        plan.out.format = op->transposed.format;
    if (!op->transposed.data)
        plan.transposed.format = op->out.format;

    const int64_t squares = (int64_t)squares_in(plan.rows) * squares_in(plan.cols);
    const pt_scaling scaling = plan.out.format.scaling;
    if (scaling == PT_TENSOR_SCALE || scaling == PT_E4M3_SCALES) {
        plan.maxima = static_cast<uint2 *>(device->workspace);
        plan.maxima_count =
            (int)pt_min(pt_min(squares, MOST_MAXIMA), (int64_t)RESIDENT * device->multiprocessors);
        run(device, "quantize", kernel<maximum_kernel>,
            {dim3(plan.maxima_count), square::THREADS, sizeof(shared_square)}, plan);
    }
    run(device, "quantize", kernel<quantize_kernel>,
        {dim3(squares), square::THREADS, sizeof(shared_square)}, plan);
}
