/*
 * A SPANK plugin as the headers of Slurm 20.02.7 would have made it. Like one that was linked with
 * -z now, it loads only where Slurm's functions are.
 */
#pragma GCC visibility push(default)
const char plugin_name[] = "pentad";
const char plugin_type[] = "spank";
const unsigned plugin_version = 20 << 16 | 2 << 8 | 7;

int spank_context(void);
int (*const bound_at_once)(void) = spank_context;
#pragma GCC visibility pop
