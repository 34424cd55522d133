#include <fcntl.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/disk.h"
#include "worker/checkpoint/export.h"
#include "worker/data/conversations.h"
#include "worker/data/sources.h"
#include "worker/data/token_cache.h"
#include "worker/parallel/tracker.h"
#include "worker/train/console.h"
#include "worker/train/stop.h"
#include "worker/train/trainer.h"

enum { MOST_BYTE_VOCABULARY = 384 }; /* ByT5's: the bytes, and 128 special tokens */

struct inputs {
    struct pt_trainer *trainer;
    const struct pt_workload *job;
    const struct pt_rendezvous *peers;
    bool early;               /* the workload can still change */
    char directory[PATH_MAX]; /* the model's, or "" for a config under another name */
    char tokenizer[PATH_MAX]; /* its tokenizer.json, or "" */
    struct pt_listing data, held_out;
    struct pt_vocabulary *vocabulary;
};

static void find_tokenizer(struct inputs *inputs)
{
    pt_origin_find_directory(inputs->trainer->options->model, inputs->directory);
    if (pt_disk_has(inputs->directory, "tokenizer.json", inputs->tokenizer))
        return;
    if (pt_disk_has(inputs->trainer->resumed.path, "tokenizer.json", inputs->tokenizer))
        memcpy(inputs->directory, inputs->trainer->resumed.path, PATH_MAX);
    else
        *inputs->tokenizer = '\0';
}

static int check_reads_bytes(const struct inputs *inputs, const struct pt_source *source,
                             struct pt_error *error)
{
    static const char *const others[] = {"tokenizer.model", "tekken.json", "merges.txt",
                                         "tokenizer_config.json"};
    const struct pt_trainer *trainer = inputs->trainer;
    char path[PATH_MAX];
    for (int i = 0; i < PT_COUNT(others); i++)
        if (pt_disk_has(inputs->directory, others[i], path))
            return pt_refuse(
                error,
                "%s is text, and %s has a %s but no tokenizer.json; in that directory, run "
                "`python3 -c 'from transformers import AutoTokenizer as T; "
                "T.from_pretrained(\".\").backend_tokenizer.save(\"tokenizer.json\")'`",
                source->name, inputs->directory, others[i]);
    int vocabulary = inputs->job->model.vocabulary;
    bool weights = pt_path_is_directory(trainer->options->model) &&
                   !pt_export_is_of_bytes(inputs->directory) &&
                   (pt_disk_has(inputs->directory, "model.safetensors", path) ||
                    pt_disk_has(inputs->directory, "model.safetensors.index.json", path));
    if (vocabulary <= MOST_BYTE_VOCABULARY || !(weights || trainer->resumed.tokenized))
        return 0;
    return pt_refuse(
        error,
        "%s is text, and %s has weights for %d tokens but no tokenizer.json; give "
        "--model a directory that has it, or run `pentad-tokenize -t TOKENIZER -o "
        "tokens FILE...` with the model's name on the Hub, and give tokens.bin instead",
        source->name, weights ? inputs->directory : trainer->resumed.path, vocabulary);
}

/* Moves the stall watchdog on. A stop cannot wait for the first step, which may be hours away. */
static int keep_waiting(void *context, struct pt_error *error)
{
    const struct pt_trainer *trainer = context;
    pt_tracker_enter(trainer->engine->tracker, PT_ACTIVITY_STARTING);
    const char *reason = pt_stop_signal();
    if (reason)
        return pt_fail(error, "stopped for %s while tokenizing; the same command starts it again",
                       reason);
    return 0;
}

static int prepare_text(struct inputs *inputs, struct pt_listing *listing, const char *name,
                        struct pt_error *error)
{
    const struct pt_tokenizing how = {inputs->directory, pt_console_tell, keep_waiting,
                                      inputs->trainer};
    for (int i = 0; i < listing->count; i++) {
        struct pt_source *source = &listing->sources[i];
        if (source->text &&
            (*inputs->tokenizer
                 ? pt_token_cache_substitute(source, &how, inputs->peers,
                                             pt_numbered_key(name, i).text, error)
                 : pt_is_root(inputs->peers) && check_reads_bytes(inputs, source, error)))
            return -1;
    }
    return 0;
}

/* Only routing and documents make a step's time depend on its tokens, and a dry run times none. */
static int spare_tokenizing(struct inputs *inputs, struct pt_error *error)
{
    const struct pt_trainer *trainer = inputs->trainer;
    const struct pt_workload *job = inputs->job;
    bool needless = trainer->dry_run || (trainer->options->benchmark &&
                                         !pt_model_experts(&job->model) && !job->document_mask);
    enum pt_guess guess =
        needless && *inputs->tokenizer ? pt_conversations_guess(&inputs->data) : PT_PLAIN;
    needless &= guess != PT_LIKELY_CONVERSATIONS;
    const struct pt_source *text = NULL;
    for (int i = 0; needless && *inputs->tokenizer && i < inputs->data.count; i++) {
        const struct pt_source *source = &inputs->data.sources[i];
        text = source->text ? source : text;
        for (int j = 0; trainer->job->rank == 0 && j < source->count; j++) {
            struct pt_file file;
            if (pt_file_open(source->paths[j], O_RDONLY, &file, error))
                return -1;
            pt_file_close(&file);
        }
    }
    if (text && trainer->job->rank == 0)
        PT_TELL(pt_console_tell, "training will tokenize %s; random tokens give the same figures%s",
                text->name,
                guess == PT_PLAIN ? ""
                                  : ", but for conversations add --document-mask and their --seq");
    if (text)
        pt_listing_free(&inputs->data);
    return 0;
}

/* Refuses conversations that would see each other, and tells of those that are too long. */
static int check_conversations(const struct inputs *inputs, const struct pt_dataset *dataset,
                               bool masked, const char *option, struct pt_error *error)
{
    struct pt_dataset_info info = pt_dataset_describe(dataset);
    const struct pt_packing_summary *packed = &info.packed;
    if (packed->conversations && !masked)
        return pt_refuse(error,
                         "%s has conversations, which must not see each other; add --document-mask",
                         option);
    if (inputs->trainer->job->rank == 0 && packed->longest > info.seq)
        PT_TELL(pt_console_tell,
                "%lld of the %lld conversations in %s are longer than seq=%d: %lld are cut short, "
                "and %lld left out since nothing trained would remain; --seq %lld holds them all",
                (long long)(packed->cut + packed->left_out), (long long)packed->conversations,
                option, info.seq, (long long)packed->cut, (long long)packed->left_out,
                (long long)pt_round_up(packed->longest, PT_SEQ_MULTIPLE));
    return 0;
}

static int open_dataset(struct inputs *inputs, struct pt_dataset_options *data, const char *option,
                        struct pt_dataset **dataset, struct pt_error *error)
{
    if (prepare_text(inputs, data->listing, data->key, error) ||
        pt_dataset_open(data, dataset, error))
        return -1;
    struct pt_dataset_info info = pt_dataset_describe(*dataset);
    data->documents |= inputs->early && info.packed.conversations;
    if (info.sources) {
        /* The first data set decides the workload. */
        inputs->early = false;
        data->seq = info.seq;
        data->most_seq = 0;
    }
    return check_conversations(inputs, *dataset, data->documents, option, error);
}

static int open_datasets(struct inputs *inputs, struct pt_error *error)
{
    struct pt_trainer *trainer = inputs->trainer;
    const struct pt_options *options = trainer->options;
    const struct pt_workload *job = inputs->job;
    if (trainer->job->rank == 0 &&
        pt_vocabulary_open(*inputs->tokenizer ? inputs->tokenizer : NULL, job->model.vocabulary,
                           &inputs->vocabulary, error))
        return -1;
    struct pt_dataset_options data = {
        .listing = &inputs->data,
        .seq = job->seq,
        .most_seq =
            inputs->early && !options->seq && !trainer->job->spec.seq ? job->model.positions : 0,
        .token_width = options->token_width,
        .vocabulary = job->model.vocabulary,
        .meanings = inputs->vocabulary,
        .verified_bytes = trainer->dry_run ? 0 : PT_VERIFIED_BYTES,
        .documents = job->document_mask,
        .shuffle = !options->no_shuffle,
        .seed = options->eval_only ? 0 : options->seed, /* as for --eval-data, below */
        .peers = inputs->peers,
        .key = "data",
    };
    const char *option =
        options->eval_only && pt_options_has(options, "--eval-data") ? "--eval-data" : "--data";
    if (open_dataset(inputs, &data, option, &trainer->dataset, error))
        return -1;
    if (inputs->held_out.count == 0)
        return 0;
    data.listing = &inputs->held_out;
    data.key = "eval-data";
    data.seed = 0; /* so that runs with different seeds are evaluated on the same samples */
    return open_dataset(inputs, &data, "--eval-data", &trainer->held_out, error);
}

static int check_token_type(const struct pt_trainer *trainer, struct pt_error *error)
{
    if (!trainer->options->token_width || pt_dataset_describe(trainer->dataset).bare ||
        (trainer->held_out && pt_dataset_describe(trainer->held_out).bare))
        return 0;
    return pt_refuse(error, "--token-type is for token files with no header or index, and the data "
                            "has none; leave it out");
}

static const struct pt_rendezvous *peers_of(const struct pt_trainer *trainer)
{
    return trainer->dry_run || trainer->job->spec.world == 1 ? NULL : &trainer->job->rendezvous;
}

static int open_inputs(struct pt_trainer *trainer, const struct pt_workload *job, bool early,
                       struct pt_error *error)
{
    const struct pt_options *options = trainer->options;
    struct inputs inputs = {
        .trainer = trainer, .job = job, .peers = peers_of(trainer), .early = early};
    find_tokenizer(&inputs);
    bool failed =
        pt_listing_make(&options->sources, *inputs.tokenizer, &inputs.data, error) ||
        pt_listing_make(&options->eval_sources, *inputs.tokenizer, &inputs.held_out, error) ||
        pt_listing_exclude(&inputs.data, &inputs.held_out, inputs.peers, pt_console_tell, error) ||
        spare_tokenizing(&inputs, error) || open_datasets(&inputs, error) ||
        check_token_type(trainer, error);
    pt_vocabulary_close(inputs.vocabulary);
    pt_listing_free(&inputs.data);
    pt_listing_free(&inputs.held_out);
    return failed ? -1 : 0;
}

int pt_inputs_open(struct pt_trainer *trainer, const struct pt_workload *job,
                   struct pt_error *error)
{
    return open_inputs(trainer, job, false, error);
}

/* What cannot be listed is refused when it is opened. */
static bool may_be_conversations(const struct pt_options *options)
{
    struct pt_listing listing;
    struct pt_error ignored;
    bool may = !pt_listing_make(&options->sources, true, &listing, &ignored) &&
               pt_conversations_guess(&listing) != PT_PLAIN;
    pt_listing_free(&listing);
    return may;
}

int pt_inputs_settle(struct pt_trainer *trainer, struct pt_workload *job, struct pt_error *error)
{
    const struct pt_rendezvous *peers = peers_of(trainer);
    bool early = !trainer->dataset && pt_is_root(peers) && may_be_conversations(trainer->options);
    if (pt_broadcast(peers, "data", "early", &early, sizeof early, error) ||
        (early && open_inputs(trainer, job, true, error)))
        return -1;
    if (trainer->dataset && pt_dataset_describe(trainer->dataset).packed.conversations) {
        job->seq = pt_dataset_describe(trainer->dataset).seq;
        job->document_mask = true;
    }
    return 0;
}
