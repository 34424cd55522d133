/* Counting the GPUs in Slurm's lists of generic resources. */
#ifndef PENTAD_PLUGIN_GRES_H
#define PENTAD_PLUGIN_GRES_H

/* As in "gpu:a100:4,nic:1", "gres/gpu=4" or "gpu:4(IDX:0-1,4-5)". `list` may be NULL. */
int pt_gres_gpus(const char *list);

/* As in "4" or "a100:2,h100:2", the values of --gpus and its like. */
int pt_gres_count(const char *list);

#endif
