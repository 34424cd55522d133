/* Rotary position embedding, alone and after an RMS norm of each head. */
#include "kernels/gpu/grid.cuh"

using namespace pt;

/* Elements from the first half of a head, and their partners in the second: a thread's share. */
struct halves {
    vector a, b;

    template <int Share, typename T>
    static PT_DEVICE halves read(const T *first, int half)
    {
        return {load_first<Share>(first), load_first<Share>(first + half)};
    }

    template <int Share, typename T>
    PT_DEVICE void write(T *first, int half) const
    {
        store_first<Share>(first, a);
        store_first<Share>(first + half, b);
    }

    /* Interleaved, a share of half a vector lies in one, each element just before its partner. */
    static PT_DEVICE halves read_pairs(const bf16 *first)
    {
        const vector x = load(first);
        return {{{x[0], x[2], x[4], x[6]}}, {{x[1], x[3], x[5], x[7]}}};
    }

    PT_DEVICE void write_pairs(bf16 *first) const
    {
        store(first, generate([&](int i) { return i % 2 ? b[i / 2] : a[i / 2]; }));
    }
};

/* How many elements of each half a thread takes: a vector, if half a head is made of whole ones. */
static int share_of(int64_t head_dim)
{
    return head_dim / 2 % VECTOR == 0 ? VECTOR : VECTOR / 2;
}

static PT_DEVICE halves operator+(const halves &x, const halves &y)
{
    return {x.a + y.a, x.b + y.b};
}

static PT_DEVICE halves operator*(const halves &x, const halves &y)
{
    return {x.a * y.a, x.b * y.b};
}

static PT_DEVICE halves operator*(float factor, const halves &x)
{
    return {factor * x.a, factor * x.b};
}

/* The cosines and the sines. The division is in 32 bits, where it is several times cheaper. */
template <int Share>
static PT_DEVICE halves read_angles(const pt_tensor &table, const pt_tensor &positions, int row,
                                    int within)
{
    const uint32_t position =
        positions.data ? *at<uint32_t>(positions, 0, row) : (uint32_t)row % (uint32_t)table.rows;
    return halves::read<Share>(at<float>(table, position, within), (int)table.cols / 2);
}

static PT_DEVICE halves rotate(const halves &x, const halves &angles, float sign)
{
    const vector cosine = angles.a, sine = sign * angles.b;
    return {x.a * cosine + -1 * x.b * sine, x.b * cosine + x.a * sine};
}

/* The grid is that of a matrix of `cols` columns, with a vector for each share. */
template <int Share, bool Interleaved = false>
static __global__ void rope_kernel(pt_rope op, int64_t cols)
{
    const uint32_t half = (uint32_t)op.table.cols / 2;
    for_each_vector(op.x.rows, cols, [&](int64_t row, int64_t col) {
        const uint32_t pair = (uint32_t)col / (VECTOR / Share), head = pair / half;
        const int within = (int)(pair - head * half);
        bf16 *x = at(op.x, row, head * op.head_dim + op.first + (Interleaved ? 2 : 1) * within);
        const halves turned = rotate(
            Interleaved ? halves::read_pairs(x) : halves::read<Share>(x, (int)half),
            read_angles<Share>(op.table, op.positions, (int)row, within), op.inverse ? -1 : 1);
        if (Interleaved)
            turned.write_pairs(x);
        else
            turned.write<Share>(x, (int)half);
    });
}

void pt_gpu_rope(pt_device *device, const pt_rope *op)
{
    if (!check_head_dim(device, op->table.cols))
        return;
    pt_rope sized = *op;
    sized.head_dim = op->head_dim ? op->head_dim : (int)op->table.cols;
    const int share = op->interleaved ? VECTOR / 2 : share_of(op->table.cols);
    const int64_t cols = op->x.cols / sized.head_dim * op->table.cols / 2 / share * VECTOR;
    run(device, "rope",
        op->interleaved   ? kernel<rope_kernel<VECTOR / 2, true>>
        : share == VECTOR ? kernel<rope_kernel<VECTOR>>
                          : kernel<rope_kernel<VECTOR / 2>>,
        per_vector(device, op->x.rows, cols), sized, cols);
}

/* Runs of `lanes` neighbouring lanes take one head each. The last of a run may have no share. */
template <int Share>
struct head_share {
    int half, lanes, within;
    bool idle;

    PT_DEVICE head_share(const pt_qk_norm &op, int run_lanes)
        : half((int)op.weight.cols / 2), lanes(run_lanes), within(thread_index() % lanes * Share),
          idle(within >= half)
    {
        within = idle ? 0 : within;
    }

    PT_DEVICE halves read(const pt_tensor &from, int64_t row, int col) const
    {
        return halves::read<Share>(at(from, row, col), half);
    }

    template <typename T = bf16>
    PT_DEVICE void write(const pt_tensor &to, int64_t row, int col, const halves &x) const
    {
        x.write<Share>(at<T>(to, row, col), half);
    }

    template <bool Plain>
    PT_DEVICE halves weight(const pt_qk_norm &op) const
    {
        const halves stored = read(op.weight, 0, within);
        return !Plain && op.zero_centered ? halves{stored.a + 1, stored.b + 1} : stored;
    }

    /* Of the whole head. Idle lanes pass zeros. */
    PT_DEVICE float mean(const halves &x) const
    {
        return warp_reduce(sum_of(x.a + x.b), plus(), lanes) / (float)(2 * half);
    }

    /*
     * Calls f(row, col, valid) for this thread's share. All lanes must reach the reductions, so
     * those that are idle or beyond the end get another's place, and must write nothing.
     */
    template <typename F>
    PT_DEVICE void for_each(const pt_tensor &x, F f) const
    {
        const int size = 2 * half, heads = (int)x.cols / size, together = BLOCK / lanes;
        const int64_t count = x.rows * heads;
        for_each_row((count + together - 1) / together, [&](int64_t batch) {
            const int64_t wanted = batch * together + thread_index() / lanes;
            const int64_t index = wanted < count ? wanted : count - 1;
            f((int)(index / heads), (int)(index % heads) * size + within, wanted < count && !idle);
        });
    }
};

static int lanes_of(const pt_qk_norm &op)
{
    return lanes_for(op.weight.cols / 2 / share_of(op.weight.cols));
}

static int64_t blocks_of(const pt_qk_norm &op)
{
    return pt_ceil_div(pt_tensor_count(op.x) / op.weight.cols * lanes_of(op), BLOCK);
}

/* `Plain` promises a table and a weight that is not zero-centered, and so saves registers. */
template <int Share, bool Plain>
static __global__ void __launch_bounds__(BLOCK) qk_norm_kernel(pt_qk_norm op, int lanes)
{
    const head_share<Share> head(op, lanes);
    const halves weight = head.template weight<Plain>(op);
    const bool rotated = Plain || op.table.data;
    head.for_each(op.x, [&](int row, int col, bool valid) {
        const halves x = valid ? head.read(op.x, row, col) : halves{};
        const halves angles =
            rotated ? read_angles<Share>(op.table, op.positions, row, head.within) : halves{};
        const float rstd = rsqrtf(head.mean(x * x) + op.epsilon);
        if (valid) {
            head.write(op.saved, row, col, x);
            const halves out = rstd * x * weight;
            head.write(op.x, row, col, rotated ? rotate(out, angles, 1) : out);
        }
    });
}

/* Row b of `partial` receives block b's part of dweight. */
template <int Share, bool Plain>
static __global__ void __launch_bounds__(BLOCK)
    qk_norm_backward_kernel(pt_qk_norm op, int lanes, pt_tensor partial)
{
    const head_share<Share> head(op, lanes);
    const halves weight = head.template weight<Plain>(op);
    const bool rotated = Plain || op.table.data;
    halves dweight = {};
    head.for_each(op.x, [&](int row, int col, bool valid) {
        const halves x = valid ? head.read(op.saved, row, col) : halves{};
        halves dout = valid ? head.read(op.x, row, col) : halves{};
        if (rotated)
            dout = rotate(dout, read_angles<Share>(op.table, op.positions, row, head.within), -1);
        const float rstd = rsqrtf(head.mean(x * x) + op.epsilon);
        const halves normalised = rstd * x, g = dout * weight;
        const halves dx = rstd * (g + -head.mean(g * normalised) * normalised);
        if (valid) {
            dweight = dweight + dout * normalised;
            head.write(op.x, row, col, dx);
        }
    });

    halves *sums = shared_memory<halves>();
    sums[thread_index()] = dweight;
    __syncthreads();
    if (thread_index() >= lanes || head.idle)
        return;
    for (int i = thread_index() + lanes; i < BLOCK; i += lanes)
        dweight = dweight + sums[i];
    head.template write<float>(partial, blockIdx.x, head.within, dweight);
}

struct qk_norm_passes {
    listed<void (*)(pt_qk_norm, int)> forward;
    listed<void (*)(pt_qk_norm, int, pt_tensor)> backward;
};

template <int Share>
static qk_norm_passes passes_of(const pt_qk_norm &op)
{
    if (op.table.data && !op.zero_centered)
        return {kernel<qk_norm_kernel<Share, true>>, kernel<qk_norm_backward_kernel<Share, true>>};
    return {kernel<qk_norm_kernel<Share, false>>, kernel<qk_norm_backward_kernel<Share, false>>};
}

static qk_norm_passes passes_for(const pt_qk_norm &op)
{
    return share_of(op.weight.cols) == VECTOR ? passes_of<VECTOR>(op) : passes_of<VECTOR / 2>(op);
}

void pt_gpu_qk_norm(pt_device *device, const pt_qk_norm *op)
{
    if (check_head_dim(device, op->weight.cols))
        run(device, "head_norm", passes_for(*op).forward, per_row(device, blocks_of(*op), BLOCK),
            *op, lanes_of(*op));
}

void pt_gpu_qk_norm_backward(pt_device *device, const pt_qk_norm_backward *op)
{
    const pt_qk_norm &forward = op->forward;
    if (!check_head_dim(device, forward.weight.cols))
        return;
    /* Only the blocks that can run at once, because each leaves a row of sums to be added up. */
    const int64_t blocks = pt_min(blocks_of(forward), (int64_t)2 * device->multiprocessors);
    const pt_tensor partial = pt_tensor_at(device->workspace, PT_FP32, blocks, forward.weight.cols);
    run(device, "head_norm_backward", passes_for(forward).backward,
        {dim3(blocks), BLOCK, BLOCK * sizeof(halves)}, forward, lanes_of(forward), partial);
    pt_gpu_sum_rows(device, op->dweight, partial);
}
