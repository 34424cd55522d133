/* The signals that ask a run to save and stop, alike for the worker, `pentad run -n` and srun. */
#ifndef PENTAD_COMMON_SIGNALS_H
#define PENTAD_COMMON_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

/* Those that end a process by default, and that are no fault of its own. */
void pt_stop_signals(sigset_t *signals);

/* "SIGTERM" and so on, for those. */
const char *pt_stop_signal_name(int number);

bool pt_signal_is_ignored(int number);

/*
 * Call it for each SIGINT: whether this one repeats an earlier one, and so asks for an end without
 * a save. Safe in a signal handler, as is the next.
 */
bool pt_interrupt_is_repeated(void);

/* Whether stdout or stderr is a pipe, socket or terminal that has lost its other end. */
bool pt_output_is_closed(void);

/* Opens /dev/null as any missing one of stdin, stdout and stderr, so that no file becomes it. */
void pt_fill_standard_streams(void);

#endif
