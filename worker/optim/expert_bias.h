/*
 * Load balancing without a loss, as in DeepSeek-V3. After each step, the bias that sways the choice
 * of an expert falls if the expert had more than an even share of the step's tokens, and rises if
 * it had fewer. The counts add up as gradients do, so no layout changes them.
 */
#ifndef PENTAD_WORKER_OPTIM_EXPERT_BIAS_H
#define PENTAD_WORKER_OPTIM_EXPERT_BIAS_H

#include "worker/parallel/data_zero.h"

/* `tokens` leaves out padding. Nothing changes unless both `squares` and `loss` are finite. */
void pt_expert_bias_step(const struct pt_replica *replica, const struct pt_workload *job,
                         int64_t tokens, double rate, struct pt_tensor squares,
                         struct pt_tensor loss);

#endif
