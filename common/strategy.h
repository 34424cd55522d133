/* How a job trades time for memory. 0 means that nothing was said, and acts as the first choice. */
#ifndef PENTAD_COMMON_STRATEGY_H
#define PENTAD_COMMON_STRATEGY_H

enum pt_recompute {
    PT_RECOMPUTE_UNSAID,
    PT_RECOMPUTE_NONE,
    PT_RECOMPUTE_SELECTIVE, /* what is large and cheap; for us, norms and activation functions */
    PT_RECOMPUTE_FULL,      /* each layer, from its input */
    PT_RECOMPUTE_COUNT,
};

enum pt_schedule_kind {
    PT_SCHEDULE_UNSAID,
    PT_SCHEDULE_1F1B,
    PT_SCHEDULE_INTERLEAVED,
    PT_SCHEDULE_ZERO_BUBBLE,
    PT_SCHEDULE_COUNT,
};

enum { PT_MAX_LORA_RANK = 1024 };

/* As in the layout spec. */
const char *pt_recompute_name(enum pt_recompute recompute);
const char *pt_schedule_name(enum pt_schedule_kind schedule);

struct pt_recompute_text {
    char text[16];
};

/* Likewise, or "full:N" if so many layers are recomputed in full. */
struct pt_recompute_text pt_recompute_text(enum pt_recompute recompute, int full_layers);

/* The inverses of the names, in any letter case. 0 for any other text. */
enum pt_recompute pt_recompute_parse(const char *text);
enum pt_schedule_kind pt_schedule_parse(const char *text);

/* How many of `replicas` ZeRO cuts across: their largest divisor up to `most`, or all for 0. */
int pt_shard_count(int replicas, int most);

#endif
