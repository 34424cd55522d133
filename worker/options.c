#include "worker/options.h"

#include <float.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/arithmetic.h"
#include "common/text.h"

enum kind {
    FLAG,
    TEXT,
    SOURCE,
    COUNT,
    WHOLE,
    REAL,
    POSITIVE,
    FRACTION,
    DTYPE,
    SHAPE,
    RECOMPUTE,
    ATTENTION,
    SIZE
};

/* How each kind completes "--name takes ...". */
static const char *const expectations[] = {
    [COUNT] = "a whole number from 1 to 2147483647",
    [WHOLE] = "a whole number, 0 or more",
    [REAL] = "a number, 0 or more",
    [POSITIVE] = "a number above 0",
    [FRACTION] = "a number from 0 to just under 1",
    [DTYPE] = "bf16 or fp32",
    [SHAPE] = "constant, cosine or wsd",
    [RECOMPUTE] = "none, selective or full",
    [ATTENTION] = "auto, cudnn or builtin",
    [SIZE] = "short, standard or training",
};

/* As any setting's value, it means what a new run would have without the option. */
#define DEFAULT "default"

const struct pt_options pt_default_options = {
    .rate = {.shape = PT_RATE_CONSTANT, .peak = 3e-4},
    .adamw = {.beta1 = 0.9, .beta2 = 0.95, .epsilon = 1e-8, .weight_decay = 0.1, .clip = 1},
    .aux_loss = -1,
    .stop_before = -1,
    .stall_timeout = -1,
};

/* What a checkpoint has to do with an option. It has none with the layout's, which may change. */
enum role {
    UNRECORDED,
    POLICY,       /* recorded, and kept by a job that leaves it out */
    MATHEMATICAL, /* likewise, and it decides the weights */
};

#define AT(field) offsetof(struct pt_options, field)

static const struct option {
    const char *name, *value;
    enum kind kind;
    enum role role;
    size_t offset;
    const char *help;
} table[] = {
    {"--model", "PATH", TEXT, UNRECORDED, AT(model),
     "a Hugging Face directory, or a config.json to start anew"},
    {"--data", "PATH", SOURCE, UNRECORDED, AT(sources),
     "tokens or text: files or a directory; repeat as PATH@WEIGHT to mix"},
    {"--seq", "N", COUNT, MATHEMATICAL, AT(seq),
     "tokens per sequence (the layout's, else up to 1024)"},
    {"--batch", "N", COUNT, MATHEMATICAL, AT(batch), "sequences per step (the layout's, else 8)"},
    {"--mbs", "N", COUNT, UNRECORDED, AT(mbs), "sequences per micro-batch (the layout's, else 1)"},
    {"--recompute", "WHAT", RECOMPUTE, UNRECORDED, AT(recompute),
     "none, selective or full (the layout's, else none)"},
    {"--steps", "N", COUNT, UNRECORDED, AT(steps), "optimizer steps (one pass over the data)"},
    {"--seed", "N", WHOLE, MATHEMATICAL, AT(seed), "for the initial weights and the shuffle (0)"},
    {"--no-shuffle", "", FLAG, MATHEMATICAL, AT(no_shuffle), "take the samples in file order"},
    {"--document-mask", "", FLAG, MATHEMATICAL, AT(document_mask),
     "no attention across the documents of Megatron data"},
    {"--lr", "X", REAL, MATHEMATICAL, AT(rate.peak), "peak learning rate (3e-4)"},
    {"--lr-schedule", "NAME", SHAPE, MATHEMATICAL, AT(rate.shape),
     "constant, cosine or wsd (constant)"},
    {"--warmup", "N", WHOLE, MATHEMATICAL, AT(rate.warmup), "steps of linear warm-up (0)"},
    {"--decay-steps", "N", COUNT, MATHEMATICAL, AT(rate.decay),
     "length of the decay (the rest; wsd: a fifth)"},
    {"--min-lr", "X", REAL, MATHEMATICAL, AT(rate.floor), "where the decay ends (0)"},
    {"--beta1", "X", FRACTION, MATHEMATICAL, AT(adamw.beta1), "AdamW's first moment (0.9)"},
    {"--beta2", "X", FRACTION, MATHEMATICAL, AT(adamw.beta2), "AdamW's second moment (0.95)"},
    {"--eps", "X", POSITIVE, MATHEMATICAL, AT(adamw.epsilon), "AdamW's epsilon (1e-8)"},
    {"--weight-decay", "X", REAL, MATHEMATICAL, AT(adamw.weight_decay),
     "of matrices and embeddings (0.1)"},
    {"--clip", "X", REAL, MATHEMATICAL, AT(adamw.clip),
     "largest gradient norm; 0 for no limit (1)"},
    {"--aux-loss", "X", REAL, MATHEMATICAL, AT(aux_loss),
     "weight of the experts' balance loss (the config's)"},
    {"--backend", "NAME", TEXT, UNRECORDED, AT(backend),
     "cuda or cpu (PENTAD_BACKEND, else cuda with a GPU)"},
    {"--dtype", "NAME", DTYPE, UNRECORDED, AT(dtype), "bf16 on cuda, fp32 on cpu"},
    {"--attention", "WHOSE", ATTENTION, UNRECORDED, AT(attention),
     "cudnn, builtin, or cuDNN wherever it can run (auto)"},
    {"--deterministic", "", FLAG, POLICY, AT(deterministic),
     "the same bits in every run, at some cost on a GPU"},
    {"--metrics", "FILE", TEXT, UNRECORDED, AT(metrics), "write one line of JSON per step"},
    {"--eval-data", "PATH", SOURCE, UNRECORDED, AT(eval_sources),
     "held-out data, in any form of --data"},
    {"--eval-every", "N", COUNT, POLICY, AT(eval_every),
     "steps between evaluations (100, and the last)"},
    {"--eval-batches", "N", COUNT, POLICY, AT(eval_batches),
     "batches in each (the whole set, up to 16)"},
    {"--checkpoint", "DIR", TEXT, UNRECORDED, AT(checkpoint),
     "save there, and resume from there (a new directory)"},
    {"--no-save", "", FLAG, UNRECORDED, AT(no_save), "write no checkpoints"},
    {"--checkpoint-every", "N", COUNT, POLICY, AT(checkpoint_every),
     "steps between saves (15 minutes' worth)"},
    {"--keep", "N", COUNT, POLICY, AT(keep), "how many of the latest checkpoints to keep (3)"},
    {"--keep-every", "N", COUNT, POLICY, AT(keep_every),
     "also keep those whose step is a multiple of N"},
    {"--resume-from", "WHICH", TEXT, UNRECORDED, AT(resume_from),
     "go back to this step, or to this checkpoint"},
    {"--skip-batches", "N", COUNT, UNRECORDED, AT(skip_batches),
     "leave out the next N batches, once"},
    {"--stop-before", "SECONDS", WHOLE, POLICY, AT(stop_before),
     "stop this long before Slurm's time limit (about 300)"},
    {"--stall-timeout", "SECONDS", WHOLE, POLICY, AT(stall_timeout),
     "fail after this long without progress (600; 0 for never)"},
    {"--export", "DIR", TEXT, UNRECORDED, AT(export),
     "write a Hugging Face directory; without --data, only that"},
    {"--export-shard", "MB", COUNT, POLICY, AT(export_shard),
     "largest file of weights in it (5000)"},
    {"--gradients", "FILE", TEXT, UNRECORDED, AT(gradients),
     "write the first step's gradients as safetensors"},
    {"--self-test", "", FLAG, UNRECORDED, AT(self_test),
     "check the backend against the cpu one, and exit"},
    {"--self-test-size", "SIZE", SIZE, UNRECORDED, AT(self_test_size),
     "short, standard, or with training shapes too (standard)"},
    {"--benchmark", "", FLAG, UNRECORDED, AT(benchmark),
     "time each operation and whole steps; needs no --data"},
    {"--results", "FILE", TEXT, UNRECORDED, AT(results),
     "a new file for --benchmark's JSON, beside its table"},
    {"--dry-run", "", FLAG, UNRECORDED, AT(dry_run),
     "rehearse one step of all ranks here; needs no --data"},
    {"--layout", "SPEC", TEXT, UNRECORDED, AT(layout),
     "what --dry-run rehearses (PENTAD_LAYOUT, else one rank)"},
    {"--timeline", "FILE", TEXT, UNRECORDED, AT(timeline),
     "where --dry-run writes a trace for Perfetto"},
    {"--measure-links", "", FLAG, UNRECORDED, AT(measure_links),
     "time each dimension's collectives, and exit"},
    {"--link-size", "KIB", COUNT, UNRECORDED, AT(link_size),
     "of each of those (131072 on cuda, else 4096)"},
    {"--json", "", FLAG, UNRECORDED, AT(json),
     "the results of --benchmark, --dry-run or --measure-links"},
    {"--help", "", FLAG, UNRECORDED, AT(help), "print this"},
    {"--version", "", FLAG, UNRECORDED, AT(version), "print the version"},
};

_Static_assert(PT_COUNT(table) <= 64, "pt_options.given has a bit for each");

static const char *const shapes[] = {
    [PT_RATE_CONSTANT] = "constant", [PT_RATE_COSINE] = "cosine", [PT_RATE_WSD] = "wsd"};
static const char *const paths[] = {[PT_ATTENTION_AUTO] = "auto",
                                    [PT_ATTENTION_CUDNN] = "cudnn",
                                    [PT_ATTENTION_BUILTIN] = "builtin",
                                    [PT_ATTENTION_MIXED] = "mixed"};
static const char *const sizes[] = {[PT_SELF_TEST_STANDARD] = "standard",
                                    [PT_SELF_TEST_SHORT] = "short",
                                    [PT_SELF_TEST_TRAINING] = "training"};

const char *pt_attention_path_name(enum pt_attention_path path)
{
    return paths[path];
}

/* `field` is an enum. */
static bool parse_name(const char *text, const char *const *names, int count, unsigned *field)
{
    for (int i = 0; i < count; i++) {
        if (!strcasecmp(text, names[i])) {
            *field = i;
            return true;
        }
    }
    return false;
}

/* The backends compute with these as fp32, so that is the range that counts. */
static bool parse_real(const char *text, enum kind kind, double *value)
{
    if (!pt_parse_real(text, value) || *value < 0 || *value > FLT_MAX)
        return false;
    return kind == POSITIVE ? *value >= FLT_MIN : kind != FRACTION || (float)*value < 1;
}

static bool parse_value(enum kind kind, const char *text, void *field)
{
    switch (kind) {
    case FLAG:
        *(bool *)field = true;
        return true;
    case TEXT:
        *(const char **)field = text;
        return true;
    case COUNT:
        return pt_parse_integer(text, 1, INT32_MAX, field);
    case WHOLE:
        return pt_parse_integer(text, 0, INT64_MAX, field);
    case DTYPE:
        *(enum pt_dtype *)field = pt_dtype_parse(text);
        return *(enum pt_dtype *)field != PT_NO_DTYPE;
    case SHAPE:
        return parse_name(text, shapes, PT_COUNT(shapes), field);
    case ATTENTION:
        return parse_name(text, paths, PT_ATTENTION_MIXED, field);
    case SIZE:
        return parse_name(text, sizes, PT_COUNT(sizes), field);
    case RECOMPUTE:
        *(enum pt_recompute *)field = pt_recompute_parse(text);
        return *(enum pt_recompute *)field != PT_RECOMPUTE_UNSAID;
    default:
        return parse_real(text, kind, field);
    }
}

static size_t size_of(enum kind kind)
{
    return kind == FLAG    ? sizeof(bool)
           : kind == SHAPE ? sizeof(enum pt_rate_shape)
                           : sizeof(int64_t);
}

static int set_value(const struct option *option, const char *value, struct pt_options *options,
                     struct pt_error *error)
{
    void *field = (char *)options + option->offset;
    if (option->role && value && !strcasecmp(value, DEFAULT))
        memcpy(field, (const char *)&pt_default_options + option->offset, size_of(option->kind));
    else if (option->kind == FLAG && value)
        return pt_refuse(error, "%s takes no value; leave out =%s", option->name, value);
    else if (option->kind != FLAG && (!value || !*value))
        return pt_refuse(error, "%s needs a value, as in %s %s", option->name, option->name,
                         option->value);
    else if (!parse_value(option->kind, value, field))
        return pt_refuse(error, "%s takes %s, not \"%s\"", option->name, expectations[option->kind],
                         value);
    return 0;
}

static uint64_t bit_of(const struct option *option)
{
    return UINT64_C(1) << (option - table);
}

static const struct option *find(const char *argument, struct pt_error *error)
{
    char name[64];
    const char *names[PT_COUNT(table)];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(argument, "="), argument);
    for (int i = 0; i < PT_COUNT(table); i++) {
        if (!strcmp(strcmp(name, "-h") ? name : "--help", table[i].name))
            return &table[i];
        names[i] = table[i].name;
    }
    const char *nearest = pt_nearest_name(name, names, PT_COUNT(table));
    if (nearest)
        pt_error_set(error, PT_BAD_INPUT, "unknown option %s; did you mean %s?", name, nearest);
    else
        pt_error_set(error, PT_BAD_INPUT, "unknown option %s; --help lists them all", name);
    return NULL;
}

/* Takes all the paths up to the next option, which is what a shell makes of a pattern. */
static int parse_source(const char *first, char **argv, int *next, struct pt_sources *sources,
                        struct pt_error *error)
{
    if (sources->count == PT_MAX_SOURCES)
        return pt_refuse(error,
                         "a mixture has at most %d sources; give the shards of one as a directory",
                         PT_MAX_SOURCES);
    struct pt_source_words *words = &sources->words[sources->count++];
    *words = (struct pt_source_words){.first = first, .others = argv + *next};
    for (; argv[*next] && argv[*next][0] != '-'; ++*next)
        words->other_count++;
    return 0;
}

/* Takes the option at argv[*next], with its value, and moves past both. */
static int parse_option(char **argv, int *next, struct pt_options *options, struct pt_error *error)
{
    const char *argument = argv[(*next)++], *value = strchr(argument, '=');
    const struct option *option = find(argument, error);
    if (!option)
        return -1;
    options->given |= bit_of(option);
    if (value)
        value++;
    else if (option->kind != FLAG && argv[*next] && strncmp(argv[*next], "--", 2) != 0)
        value = argv[(*next)++];
    if (option->kind == SOURCE && value && *value)
        return parse_source(value, argv, next, (void *)((char *)options + option->offset), error);
    return set_value(option, value, options, error);
}

/* How many of the runs that train nothing were asked for. */
static int count_modes(const struct pt_options *options)
{
    return options->self_test + options->benchmark + options->dry_run + options->measure_links;
}

static int check_mode(const struct pt_options *options, struct pt_error *error)
{
    if (count_modes(options) > 1)
        return pt_refuse(
            error,
            "--measure-links, --self-test, --benchmark and --dry-run are separate runs; give one");
    if (!options->dry_run && (options->layout || options->timeline))
        return pt_refuse(error, "%s belongs to --dry-run; %s",
                         options->layout ? "--layout" : "--timeline",
                         options->layout ? "to train, give the layout to srun or pentad run"
                                         : "add that, or leave it out");
    bool reports = options->benchmark || options->dry_run;
    if (options->json && !reports && !options->measure_links)
        return pt_refuse(error, "--json belongs to --benchmark, --dry-run and --measure-links; to "
                                "train, use --metrics");
    if (reports && (options->metrics || options->gradients))
        return pt_refuse(error, "%s trains no model, and so writes no %s; leave that out",
                         options->benchmark ? "--benchmark" : "--dry-run",
                         options->metrics ? "--metrics" : "--gradients");
    if (reports && !options->model)
        return pt_refuse(error, "--model is missing; give a config.json or its directory");
    return 0;
}

/* Options that would otherwise be ignored. */
static int check_companions(const struct pt_options *options, struct pt_error *error)
{
    bool trains = options->data && !count_modes(options);
    bool saves = pt_options_save(options);
    const char *training = "a run that trains on --data",
               *saving = "a run that trains on --data without --no-save";
    const struct {
        const char *name;
        bool given, usable;
        const char *needs;
    } rules[] = {
        {"--checkpoint", options->checkpoint, trains || pt_options_only_export(options), training},
        {"--no-save", options->no_save, trains && !options->checkpoint,
         "a run that trains on --data without --checkpoint"},
        {"--resume-from", options->resume_from, trains || pt_options_only_export(options),
         training},
        {"--export", options->export, trains || pt_options_only_export(options),
         "a run that trains on --data, or a --checkpoint to read"},
        {"--export-shard", options->export_shard, options->export, "--export"},
        {"--self-test-size", options->self_test_size, options->self_test, "--self-test"},
        {"--attention", options->attention, trains || options->benchmark || options->dry_run,
         "a run that trains on --data, --benchmark or --dry-run"},
        {"--deterministic", options->deterministic, trains || options->benchmark,
         "a run that trains on --data, or --benchmark"},
        {"--results", options->results, options->benchmark, "--benchmark"},
        {"--link-size", options->link_size, options->measure_links, "--measure-links"},
        {"--metrics", options->metrics, trains, training},
        {"--gradients", options->gradients, trains, training},
        {"--stall-timeout", options->stall_timeout >= 0, trains, training},
        {"--eval-data", options->eval_data, trains, training},
        {"--skip-batches", options->skip_batches, trains, training},
        {"--eval-every", options->eval_every, options->eval_data, "--eval-data"},
        {"--eval-batches", options->eval_batches, options->eval_data, "--eval-data"},
        {"--checkpoint-every", options->checkpoint_every, saves, saving},
        {"--keep", options->keep, saves, saving},
        {"--keep-every", options->keep_every, saves, saving},
        {"--stop-before", options->stop_before >= 0, saves, saving},
    };
    for (int i = 0; i < PT_COUNT(rules); i++)
        if (rules[i].given && !rules[i].usable)
            return pt_refuse(error, "%s needs %s; leave it out otherwise", rules[i].name,
                             rules[i].needs);
    return 0;
}

bool pt_options_only_export(const struct pt_options *options)
{
    return options->export && (options->checkpoint || options->resume_from) && !options->data &&
           !count_modes(options);
}

bool pt_options_save(const struct pt_options *options)
{
    return options->data && !count_modes(options) && !options->no_save;
}

static int check_rates(const struct pt_options *options, struct pt_error *error)
{
    if (options->rate.floor > options->rate.peak)
        return pt_refuse(error, "--min-lr %g is above --lr %g; give a lower --min-lr",
                         options->rate.floor, options->rate.peak);
    return 0;
}

static int check_together(const struct pt_options *options, struct pt_error *error)
{
    if (options->help || options->version)
        return 0;
    if (check_mode(options, error))
        return -1;
    if ((options->self_test || options->measure_links) &&
        (options->model || options->data || options->metrics || options->gradients))
        return pt_refuse(error, "%s trains nothing; give it only --backend%s",
                         options->self_test ? "--self-test" : "--measure-links",
                         options->self_test ? "" : ", --link-size and --json");
    bool trains = !count_modes(options) && !pt_options_only_export(options);
    if (trains && (!options->model || !options->data))
        return pt_refuse(error, "%s is missing; training needs --model PATH and --data PATH",
                         options->model ? "--data" : "--model");
    if (check_companions(options, error))
        return -1;
    /* Otherwise a checkpoint may yet supply --lr. */
    return trains ? 0 : check_rates(options, error);
}

int pt_options_parse(int argc, char **argv, struct pt_options *options, struct pt_error *error)
{
    *options = pt_default_options;
    options->words = argv + 1;
    for (int next = 1; next < argc;)
        if (parse_option(argv, &next, options, error))
            return -1;
    options->data = options->sources.words[0].first;
    options->eval_data = options->eval_sources.words[0].first;
    return check_together(options, error);
}

/* With as few digits as give the same number again. */
static void append_real(char *settings, double value)
{
    char text[32];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    pt_append(settings, PT_SETTINGS_SIZE, "=%s", text);
}

static void append_value(char *settings, enum kind kind, const void *field)
{
    bool whole = kind == COUNT || kind == WHOLE;
    if (kind == FLAG)
        pt_append(settings, PT_SETTINGS_SIZE, "%s", *(const bool *)field ? "" : "=" DEFAULT);
    else if (kind == SHAPE)
        pt_append(settings, PT_SETTINGS_SIZE, "=%s", shapes[*(const enum pt_rate_shape *)field]);
    else if (whole ? *(const int64_t *)field < (kind == COUNT) : *(const double *)field < 0)
        pt_append(settings, PT_SETTINGS_SIZE, "=" DEFAULT);
    else if (whole)
        pt_append(settings, PT_SETTINGS_SIZE, "=%lld", (long long)*(const int64_t *)field);
    else
        append_real(settings, *(const double *)field);
}

void pt_options_record(const struct pt_options *options, char settings[PT_SETTINGS_SIZE])
{
    *settings = '\0';
    for (const struct option *option = table; option < table + PT_COUNT(table); option++) {
        if (!option->role)
            continue;
        pt_append(settings, PT_SETTINGS_SIZE, "%s%s", *settings ? " " : "", option->name);
        append_value(settings, option->kind, (const char *)options + option->offset);
    }
}

int pt_options_inherit(struct pt_options *options, const char *settings, struct pt_error *error)
{
    char words[PT_SETTINGS_SIZE], *rest = NULL;
    snprintf(words, sizeof words, "%s", settings);
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        const char *equals = strchr(word, '=');
        const struct option *option = find(word, error);
        if (!option || (option->role && !(options->given & bit_of(option)) &&
                        set_value(option, equals ? equals + 1 : NULL, options, error)))
            return -1;
    }
    return check_rates(options, error);
}

bool pt_option_is_mathematical(const char *name)
{
    struct pt_error unknown;
    const struct option *option = find(name, &unknown);
    return option && option->role == MATHEMATICAL;
}

void pt_options_help(FILE *out)
{
    fputs("Usage: [srun --parallel-layout=SPEC] pentad-train --model PATH --data PATH [OPTION]...\n"
          "Trains a Llama, Mistral, Mixtral, Qwen or GPT-2 model. Defaults are in brackets.\n\n",
          out);
    for (int i = 0; i < PT_COUNT(table); i++)
        fprintf(out, "  %s %-*s %s\n", table[i].name, 24 - (int)strlen(table[i].name),
                table[i].value, table[i].help);
}
