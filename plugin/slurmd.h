/* The plugin inside slurmd, as that starts. */
#ifndef PENTAD_PLUGIN_SLURMD_H
#define PENTAD_PLUGIN_SLURMD_H

/*
 * Logs each mistake in our line of plugstack.conf, before any job meets it. As this runs as root,
 * it looks files up and opens none; `pentad doctor` reads them.
 */
void pt_slurmd_review_site(int argc, char **argv);

#endif
