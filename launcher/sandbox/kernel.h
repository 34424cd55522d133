/* What several parts of the sandbox ask of Linux. Those that return false set errno. */
#ifndef PENTAD_LAUNCHER_SANDBOX_KERNEL_H
#define PENTAD_LAUNCHER_SANDBOX_KERNEL_H

#include <stdbool.h>

/* For a file in /proc or /sys, which takes its value in one write. */
bool pt_write_setting(const char *path, const char *text);

/* From now on, what the caller mounts is seen only by it and its descendants, and ends with them.
 */
bool pt_unshare_mounts(void);

/* Removes what it can, and follows no link. */
void pt_remove_tree(const char *path);

#endif
