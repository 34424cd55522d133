/*
 * What the plugin and the launcher say to each other.
 *
 * The plugin runs `pentad run --reply-fd N --layout SPEC ...` in the task's environment. The reply
 * on descriptor N is a series of NUL-terminated entries, each starting with its kind. It counts
 * only if it closes with PT_HANDOFF_END and the launcher exits with 0.
 *
 * A launcher that exits with PT_FAILED or PT_BAD_INPUT after replying with PT_HANDOFF_REPORTED has
 * seen to it that some task of the step says why.
 */
#ifndef PENTAD_COMMON_HANDOFF_H
#define PENTAD_COMMON_HANDOFF_H

enum pt_handoff_kind {
    PT_HANDOFF_SET = 'S',   /* NAME=VALUE */
    PT_HANDOFF_UNSET = 'U', /* NAME */
    PT_HANDOFF_CPU = 'C',   /* one CPU of the task's set; with no such entry it stays as it is */
    PT_HANDOFF_END = 'E',
    PT_HANDOFF_REPORTED = 'R',
};

/* How srun was asked for GPUs, as some of these letters. The launcher's advice depends on it. */
#define PT_ASKED_VARIABLE "SLURM_PENTAD_ASKED"

enum pt_asked {
    PT_ASKED_NO_COUNT = 'N', /* neither the user nor the plugin has counted the tasks */
    PT_ASKED_PER_TASK = 'T', /* --gpus-per-task */
    PT_ASKED_PER_GPU = 'G',  /* --ntasks-per-gpu, which excludes the other counts for a node */
    PT_ASKED_IN_PARTS = 'H', /* the step is heterogeneous */
};

enum { PT_HANDOFF_SIZE = 64 * 1024 }; /* no reply is longer */

#endif
