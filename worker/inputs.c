#include "worker/inputs.h"

int pt_inputs_open(struct pt_trainer *trainer, struct pt_error *error)
{
    const struct pt_options *options = trainer->options;
    const struct pt_workload *job = &trainer->shard.job;
    struct pt_dataset_options data = {
        .sources = &options->sources,
        .seq = job->seq,
        .vocabulary = job->model.vocabulary,
        .documents = job->document_mask,
        .shuffle = !options->no_shuffle,
        .seed = options->seed,
        .peers =
            trainer->rehearsal || trainer->job->spec.world == 1 ? NULL : &trainer->job->rendezvous,
        .key = "data",
    };
    if (pt_dataset_open(&data, &trainer->dataset, error))
        return -1;
    data.sources = &options->eval_sources;
    data.key = "eval-data";
    data.seed = 0; /* so that runs with different seeds are judged on the same samples */
    return options->eval_data ? pt_dataset_open(&data, &trainer->held_out, error) : 0;
}
