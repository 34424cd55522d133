/* Finds the calls that a rank's step will make, by running it on the dry run's backend. */
#ifndef PENTAD_WORKER_TOOLS_PREFLIGHT_CALLS_H
#define PENTAD_WORKER_TOOLS_PREFLIGHT_CALLS_H

#include "kernels/trace/tracer.h"
#include "worker/train/trainer.h"

/*
 * Shows the observer every operation of all forward and backward passes. The trainer is planned but
 * not started. The tensors' addresses lead nowhere, but are aligned as the real ones will be.
 */
int pt_observe_calls(const struct pt_trainer *trainer, struct pt_observer *observer,
                     struct pt_error *error);

#endif
