/* One rank's share of a training job: which layers, heads, experts and tokens are its own. */
#ifndef PENTAD_MODEL_SHARD_H
#define PENTAD_MODEL_SHARD_H

#include "common/partition.h"
#include "common/recipe.h"
#include "model/model.h"
#include "model/schedule.h"

/* Widths are padded with zeros to this many elements, which is 16 bytes of bf16. */
enum { PT_WIDTH_MULTIPLE = 8 };

/* A matmul of a chunk with this many tokens is still bound by arithmetic. */
enum { PT_MOST_TENSOR_CHUNKS = 4, PT_CHUNK_TOKENS = 1024 };

/* The same on all ranks, but for the type where backends differ. */
struct pt_workload {
    struct pt_model model;
    struct pt_degrees degrees;
    int seq, batch, mbs;
    int zero;
    int shard;    /* the most ranks that ZeRO cuts across; 0 for all */
    bool compact; /* the optimizer's state: see pt_adamw */
    enum pt_recompute recompute;
    int full_layers; /* so many at the start of each chunk are recomputed in full all the same */
    enum pt_schedule_kind schedule;
    int vpp;                           /* chunks of layers on each stage; 0 counts as 1 */
    struct pt_partition split, shares; /* as in the spec, but never still to be measured */
    enum pt_dtype dtype;
    enum pt_recipe recipe; /* of linear layers' matmuls */
    bool document_mask;    /* each document starts at position 0, and attends only to itself */
};

struct pt_span {
    int first, count;
};

struct pt_shard {
    struct pt_workload job;
    struct pt_degrees at; /* this rank's coordinates */
    bool first_stage, last_stage;

    struct pt_pipeline pipeline;
    struct pt_partition default_split; /* of all stages' chunks, if the job has no split */
    int layers;                        /* in all of the stage's chunks */
    int chunk_layers;                  /* in the longest of them */
    struct pt_span heads, kv_heads, experts;
    struct pt_span vocabulary; /* padded, and so it may reach past the model's end */

    int micro_batches, first_micro_batch; /* this replica's, of all those in a step */
    int length;                           /* tokens of each sequence: seq / cp */
    int tokens;                           /* in a micro-batch: mbs * length */
    /* Between matmuls, tensor ranks divide those tokens too (sequence parallelism). */
    struct pt_span own_tokens;
    int tensor_chunks;     /* into which their collectives are cut, to run under matmuls */
    enum pt_recipe recipe; /* the job's; or none, if it cannot take that many tokens */
    int tokens_per_peer;  /* of its own, those with an expert on any one rank, if routing is even */
    int arrival_capacity; /* tokens that reach this rank's experts in one round */
    int expert_capacity;  /* and their copies, one for each expert */
    int head_rows;        /* tokens whose logits exist at one time */
    /* Bytes for a library's attention: a prediction, until the backend has been asked. */
    int64_t attention_workspace;
};

/* Refuses a workload that cannot be split as it asks. The verdict is the same on every rank. */
int pt_shard_init(struct pt_shard *shard, const struct pt_workload *job,
                  const struct pt_degrees *at, struct pt_error *error);

/* Two of its checks: whether the batch goes into the replicas, and the layers into the stages. */
int pt_workload_check_batch(const struct pt_workload *job, struct pt_error *error);
int pt_workload_check_chunks(const struct pt_workload *job, struct pt_error *error);

/* How many tokens, each choosing top_k of the experts at random, have any on one of ep ranks. */
int pt_tokens_per_peer(int tokens, int top_k, int experts, int ep);

/* If all ranks of an expert group choose one rank's experts, its queue still has 32-bit places. */
int pt_workload_check_expert_queue(const struct pt_workload *job, struct pt_error *error);

/*
 * Without split=: the layers in each of the stages * vpp chunks, in the model's order, so that
 * stages have about equal FLOPs. Each has at least one, if there are enough. It takes time linear
 * in the layers.
 */
struct pt_partition pt_default_split(const struct pt_model *model, int seq, int stages, int vpp);

/* The layers in all of one stage's chunks. */
int pt_stage_layers(const struct pt_partition *chunks, int stages, int stage);

/* The model's layers that make up one of the stage's chunks. */
struct pt_span pt_chunk_layers(const struct pt_shard *shard, int chunk);

/*
 * A rank's units are numbered from 0, its embedding, through the layers of chunk after chunk, to
 * its head. The two ends are empty on stages that lack them.
 */
enum { PT_NO_UNIT = -1, PT_EMBEDDING_UNIT };

static inline int pt_head_unit(const struct pt_shard *shard)
{
    return shard->layers + 1;
}

/* The units that a computation visits: from `first`, by `step`, up to and with `last`. */
struct pt_unit_range {
    int first, last, step;
    struct pt_span layers; /* the chunk's, as units */
};

/* The embedding has only weight gradients. In training, the head runs in backward alone. */
struct pt_unit_range pt_action_units(const struct pt_shard *shard, const struct pt_action *action,
                                     bool evaluating);

/* What an action does in each module of a unit that it visits. */
struct pt_passes {
    bool forward, recomputed; /* the second: a forward pass that only refills saved buffers */
    bool input_gradient, weight_gradient;
};

struct pt_passes pt_action_passes(const struct pt_shard *shard, const struct pt_action *action,
                                  int unit);

/* How many tensor ranks hold each key-value head. */
int pt_kv_replicas(const struct pt_workload *job);

/* One of `parts` equal parts of `total`, each padded to a multiple. */
struct pt_span pt_padded_part(int total, int parts, int index, int multiple);

/* How much of a padded span lies below `total`. */
int pt_span_valid(struct pt_span span, int total);

#endif
