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
};

/* How many elements of each half a thread takes: a vector, if half a head is made of whole ones. */
static int share_of(const pt_tensor &table)
{
    return table.cols / 2 % VECTOR == 0 ? VECTOR : VECTOR / 2;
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
template <int Share>
static __global__ void rope_kernel(pt_rope op, int64_t cols)
{
    const int half = (int)op.table.cols / 2;
    for_each_vector(op.x.rows, cols, [&](int64_t row, int64_t col) {
        const uint32_t pair = (uint32_t)col / (VECTOR / Share);
        const int within = (int)(pair % half);
        bf16 *x = at(op.x, row, (int64_t)2 * pair - within);
        const halves turned = rotate(halves::read<Share>(x, half),
                                     read_angles<Share>(op.table, op.positions, (int)row, within),
                                     op.inverse ? -1 : 1);
        turned.write<Share>(x, half);
    });
}

void pt_gpu_rope(pt_device *device, const pt_rope *op)
{
    const int share = share_of(op->table);
    const int64_t cols = op->x.cols / 2 / share * VECTOR;
    if (check_head_dim(device, op->table.cols))
        run(device, "rope",
            share == VECTOR ? kernel<rope_kernel<VECTOR>> : kernel<rope_kernel<VECTOR / 2>>,
            per_vector(device, op->x.rows, cols), *op, cols);
}

/* Runs of `lanes` neighbouring lanes take one head each. The last of a run may have no share. */
template <int Share>
struct head_share {
    int half, lanes, within;
    bool idle;

    PT_DEVICE head_share(const pt_qk_norm &op, int run_lanes)
        : half((int)op.table.cols / 2), lanes(run_lanes), within(thread_index() % lanes * Share),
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
    return lanes_for(op.table.cols / 2 / share_of(op.table));
}

static int64_t blocks_of(const pt_qk_norm &op)
{
    return pt_ceil_div(pt_tensor_count(op.x) / op.table.cols * lanes_of(op), BLOCK);
}

template <int Share>
static __global__ void __launch_bounds__(BLOCK) qk_norm_kernel(pt_qk_norm op, int lanes)
{
    const head_share<Share> head(op, lanes);
    const halves weight = head.read(op.weight, 0, head.within);
    head.for_each(op.x, [&](int row, int col, bool valid) {
        const halves x = valid ? head.read(op.x, row, col) : halves{};
        const halves angles = read_angles<Share>(op.table, op.positions, row, head.within);
        const float rstd = rsqrtf(head.mean(x * x) + op.epsilon);
        if (valid) {
            head.write(op.saved, row, col, x);
            head.write(op.x, row, col, rotate(rstd * x * weight, angles, 1));
        }
    });
}

void pt_gpu_qk_norm(pt_device *device, const pt_qk_norm *op)
{
    if (check_head_dim(device, op->table.cols))
        run(device, "head_norm",
            share_of(op->table) == VECTOR ? kernel<qk_norm_kernel<VECTOR>>
                                          : kernel<qk_norm_kernel<VECTOR / 2>>,
            per_row(device, blocks_of(*op), BLOCK), *op, lanes_of(*op));
}

/* Row b of `partial` receives block b's part of dweight. */
template <int Share>
static __global__ void __launch_bounds__(BLOCK)
    qk_norm_backward_kernel(pt_qk_norm op, int lanes, pt_tensor partial)
{
    const head_share<Share> head(op, lanes);
    const halves weight = head.read(op.weight, 0, head.within);
    halves dweight = {};
    head.for_each(op.x, [&](int row, int col, bool valid) {
        const halves x = valid ? head.read(op.saved, row, col) : halves{};
        const halves dout =
            rotate(valid ? head.read(op.x, row, col) : halves{},
                   read_angles<Share>(op.table, op.positions, row, head.within), -1);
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

void pt_gpu_qk_norm_backward(pt_device *device, const pt_qk_norm_backward *op)
{
    const pt_qk_norm &forward = op->forward;
    if (!check_head_dim(device, forward.table.cols))
        return;
    /* Only the blocks that can run at once, because each leaves a row of sums to be added up. */
    const int64_t blocks = pt_min(blocks_of(forward), (int64_t)2 * device->multiprocessors);
    const pt_tensor partial = pt_tensor_at(device->workspace, PT_FP32, blocks, forward.table.cols);
    run(device, "head_norm_backward",
        share_of(forward.table) == VECTOR ? kernel<qk_norm_backward_kernel<VECTOR>>
                                          : kernel<qk_norm_backward_kernel<VECTOR / 2>>,
        {dim3(blocks), BLOCK, BLOCK * sizeof(halves)}, forward, lanes_of(forward), partial);
    pt_gpu_sum_rows(device, op->dweight, partial);
}
