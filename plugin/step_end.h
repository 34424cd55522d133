/* A step with a layout ends when one of its tasks fails. */
#ifndef PENTAD_PLUGIN_STEP_END_H
#define PENTAD_PLUGIN_STEP_END_H

/* In srun, once the layout has been fitted to the step, or withdrawn. */
void pt_step_end_on_failure(void);

/*
 * In a task, around its launch. When that fails, the first task to exit gets the others a SIGTERM,
 * which must not replace their exit status. If it succeeds, a SIGTERM takes effect afterwards.
 */
void pt_defer_termination(void);
void pt_allow_termination(void);

#endif
