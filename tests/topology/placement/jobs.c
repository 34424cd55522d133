#include "tests/topology/placement/jobs.h"

#include <stdio.h>

#include "tests/topology/properties.h"

/* Domains count from 0, in the order of their first GPUs. */
static void draw_domains(uint64_t *seed, struct pt_node *node)
{
    int most = draw(seed, 5), used = 0;
    for (int i = 0; i < node->gpu_count; i++) {
        int domain = most ? draw(seed, (int)pt_min(used + 1, most)) : PT_UNKNOWN_DOMAIN;
        node->gpus[i].domain = domain;
        used += domain == used;
        for (int j = 0; j < i && most; j++) {
            if (node->gpus[j].domain == domain) {
                node->gpus[i].peers |= pt_bit(j);
                node->gpus[j].peers |= pt_bit(i);
            }
        }
    }
}

static void draw_gpus(uint64_t *seed, int model, struct pt_node *node)
{
    int near = 1 + draw(seed, 4), width = node->cpu_count / near;
    for (int i = 0; i < node->gpu_count; i++) {
        struct pt_gpu *gpu = &node->gpus[i];
        gpu->vendor = model == 2 ? PT_AMD : PT_NVIDIA;
        gpu->gflops = 1000 * (1 + model);
        gpu->memory_mib = 80 << 10;
        snprintf(gpu->model, sizeof gpu->model, "model %d", model);
        gpu->nics = (uint64_t)draw(seed, 1 << node->nic_count);
        /* Neighbourhoods may overlap, or be unknown. */
        for (int cpu = width * draw(seed, near), left = width * draw(seed, 3); left--; cpu++)
            pt_cpuset_add(&gpu->cpus, cpu % node->cpu_count);
    }
    draw_domains(seed, node);
}

static void draw_node(uint64_t *seed, int model, bool racks, struct job_node *made)
{
    static const int gpu_counts[] = {0, 1, 2, 3, 4, 4, 4, 6, 8, 8, 8, 8};
    struct pt_node *node = &made->node;
    *node = (struct pt_node){.gpus = made->gpus, .nics = made->nics, .cores = made->cores};
    node->gpu_count = gpu_counts[draw(seed, PT_COUNT(gpu_counts))];
    node->nic_count = draw(seed, JOB_NICS + 1);
    node->rack_nodes = racks ? 4 : 0;
    int threads = 1 + draw(seed, 2), cores = draw(seed, JOB_CPUS / 2 + 1);
    node->cpu_count = cores * threads;
    for (int cpu = 0; cpu < node->cpu_count; cpu++)
        node->cores[cpu] = cpu % cores;
    for (int i = 0; i < node->nic_count; i++)
        snprintf(node->nics[i].name, sizeof node->nics[i].name, "nic%d", i);
    draw_gpus(seed, model, node);
}

/* A tree with two switches under each, but for its one top; in blocks, each leaf is one. */
static void draw_path(uint64_t *seed, int depth, bool blocks, struct pt_path *path)
{
    for (int level = 0, number = 1; level < depth; level++) {
        char name[16];
        number = level ? 2 * number + draw(seed, 2) : 1;
        pt_path_descend(path, name, snprintf(name, sizeof name, "s%d", number));
        if (blocks)
            snprintf(path->block, sizeof path->block, "%s", name);
    }
}

/* Some hosts withhold GPUs, have GPUs to spare, or have more tasks than GPUs. */
static void draw_share(uint64_t *seed, bool ragged, struct pt_host *host)
{
    host->gpus = pt_node_all_gpus(host->node);
    if (ragged && !draw(seed, 3))
        host->gpus &= (uint64_t)draw(seed, 1 << JOB_GPUS);
    host->tasks = host->gpus ? __builtin_popcountll(host->gpus) : 2;
    if (ragged && !draw(seed, 3))
        host->tasks = 1 + draw(seed, host->tasks + 1);
}

static void draw_spec(uint64_t *seed, int world, struct pt_spec *spec)
{
    struct pt_degrees *by = &spec->degrees;
    *spec = spec_of(draw(seed, 4) ? "" : "stack=megatron");
    by->pp = draw_divisor(seed, world);
    by->tp = draw_divisor(seed, world / by->pp);
    by->cp = draw(seed, 2) ? draw_divisor(seed, world / by->pp / by->tp) : 1;
    by->ep = draw(seed, 2) ? draw_divisor(seed, world / by->pp) : 1;
    spec->etp = draw(seed, 2) && by->ep > 1 ? draw_divisor(seed, by->tp) : 0;
    by->tp += !draw(seed, 20);
    if (!spec->stack && draw(seed, 2))
        shuffle_order(seed, spec);
}

static void draw_model(uint64_t *seed, bool experts, struct pt_model_sizes *model)
{
    model->layers = 1 + draw(seed, 128);
    model->hidden = 64 << draw(seed, 9);
    model->kv_width = model->hidden >> draw(seed, 4);
    model->positions = 128 << draw(seed, 8);
    model->dense_parameters = 12 * model->layers * model->hidden * model->hidden;
    model->top_k = experts ? 1 + draw(seed, 8) : 0;
    model->expert_parameters = model->top_k * model->dense_parameters;
}

void draw_job(uint64_t *seed, int most_hosts, struct job *job)
{
    *job = (struct job){.count = 1 + draw(seed, most_hosts)};
    int nodes = draw(seed, 2) ? 1 : JOB_NODES, depth = draw(seed, 5), world = 0, names[JOB_HOSTS];
    bool mixed = draw(seed, 2), ragged = draw(seed, 2), blocks = !draw(seed, 4);
    bool racks = blocks && draw(seed, 2), gaps = !draw(seed, 6);
    for (int i = 0; i < nodes; i++)
        draw_node(seed, mixed ? i : 0, racks, &job->nodes[i]);
    draw_permutation(seed, names, job->count);
    for (int i = 0; i < job->count; i++) {
        struct pt_host *host = &job->hosts[i];
        host->node = &job->nodes[draw(seed, nodes)].node;
        snprintf(host->name, sizeof host->name, "n%d", names[i] + 1);
        draw_path(seed, gaps && !draw(seed, 4) ? 0 : depth, blocks, &host->path);
        draw_share(seed, ragged, host);
        world += host->tasks;
    }
    draw_spec(seed, world, &job->spec);
    if (draw(seed, 2))
        draw_model(seed, job->spec.degrees.ep > 1, &job->model);
}

bool place_job(const struct job *job, const struct pt_host *hosts, struct pt_placement *placement)
{
    struct pt_error error = {0};
    const struct pt_model_sizes *model = job->model.layers ? &job->model : NULL;
    if (!pt_place_model(&job->spec, model, hosts, job->count, placement, &error))
        return true;
    assert_refusal(&error);
    return false;
}
