/* `pentad plan --sbatch`: a plan, as a job script. */
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/hub.h"
#include "common/text.h"
#include "launcher/render/report.h"
#include "topology/layout/stack.h"

#define TIME_MARGIN 1.3 /* for the prediction's error */
enum { START_MINUTES = 10, MAX_MINUTES = 365 * 24 * 60 };

static int check_alike(const struct pt_placement *placement, struct pt_error *error)
{
    const struct pt_host *first = placement->hosts;
    for (const struct pt_host *host = first; host < first + placement->host_count; host++)
        if (host->tasks != first->tasks || !host->gpus != !first->gpus)
            return pt_refuse(error,
                             "--sbatch writes one request for all nodes, but %s and %s differ in "
                             "their ranks or GPUs; plan for nodes that are alike",
                             first->name, host->name);
    if (placement->types.count > 1)
        return pt_refuse(error,
                         "--sbatch writes one request for all nodes, but they have %d GPU types; "
                         "write a heterogeneous job with the layout that the plan gives",
                         placement->types.count);
    return 0;
}

static void put_requests(FILE *out, const struct pt_report *report)
{
    const struct pt_placement *placement = report->placement;
    const struct pt_spec *spec = &report->plan->layout.spec;
    const struct pt_host *host = placement->hosts;
    char text[PT_SPEC_TEXT_SIZE];
    fprintf(out, "#SBATCH --nodes=%d\n#SBATCH --ntasks-per-node=%d\n", placement->host_count,
            spec->per_node ? 1 : host->tasks);
    if (host->gpus)
        fprintf(out, "#SBATCH --gpus-per-node=%d\n",
                (int)pt_min(host->tasks, host->node->gpu_count));
    if (host->tasks >= host->node->gpu_count)
        fputs("#SBATCH --exclusive\n", out);
    struct pt_bill bill = pt_report_bill(report);
    if (bill.steps > 0) {
        int minutes =
            (int)fmin(ceil(TIME_MARGIN * bill.days * 24 * 60) + START_MINUTES, MAX_MINUTES);
        fprintf(out, "#SBATCH --time=%d-%02d:%02d:00\n", minutes / (24 * 60), minutes / 60 % 24,
                minutes % 60);
    }
    fprintf(out, "#SBATCH --parallel-layout=%s\n", pt_spec_format(spec, text));
}

/* What the script starts, and what is left for its user to add. */
struct program {
    const char *command, *steps, *arguments, *preamble;
};

static struct program program_of(const struct pt_plan *plan)
{
    const struct pt_spec *spec = &plan->layout.spec;
    struct pt_error refusal;
    if (spec->stack == PT_STACK_PENTAD ||
        (!spec->stack && !pt_stack_check_worker(spec, &refusal) &&
         !pt_worker_check_model(&plan->planner.model, plan->planner.precision, &refusal)))
        return (struct program){"pentad-train --model \"$model\"", "--steps",
                                "--data PATH [OPTION of pentad-train]...", ""};
    if (!pt_stack_has_flags(spec->stack))
        return (struct program){"", NULL, "COMMAND [ARGUMENT]...", ""};

    /* PENTAD_STACK_ARGS exists only inside the task, so a shell there expands it. */
    if (spec->stack == PT_STACK_TORCHTITAN)
        return (struct program){
            spec->per_node
                ? "bash -c 'exec torchrun -m torchtitan.train \"$@\" $PENTAD_STACK_ARGS' bash"
                : "bash -c 'exec python -m torchtitan.train \"$@\" $PENTAD_STACK_ARGS' bash",
            "--training.steps", "--module NAME --config NAME [FLAG]...", ""};
    bool megatron = spec->stack == PT_STACK_MEGATRON;
    return (struct program){
        spec->per_node ? "bash -c 'exec torchrun pretrain_gpt.py $PENTAD_STACK_ARGS \"$@\"' bash"
                       : "bash -c 'exec python pretrain_gpt.py $PENTAD_STACK_ARGS \"$@\"' bash",
        "--train-iters",
        megatron ? "FLAG... (pretrain_gpt.py's, for the model, data and optimizer)"
                 : "--deepspeed_config FILE FLAG... (for the model and data)",
        megatron ? "export CUDA_DEVICE_MAX_CONNECTIONS=1 # for tp or cp, before Blackwell\n" : ""};
}

/* What the prediction counts on, and the framework leaves off unless it is told. */
static void put_speed_flags(FILE *out, const struct pt_spec *spec)
{
    if (spec->stack == PT_STACK_TORCHTITAN)
        fputs(" \\\n    --compile.enable", out);
    if (spec->stack == PT_STACK_MEGATRON)
        fprintf(out, " \\\n    --overlap-grad-reduce%s%s",
                spec->zero ? " --overlap-param-gather" : "",
                spec->degrees.tp > 1 ? " --tp-comm-overlap" : "");
}

int pt_print_sbatch(FILE *out, const struct pt_report *report, const char *model,
                    struct pt_error *error)
{
    const struct pt_plan *plan = report->plan;
    const struct pt_prediction *prediction = &plan->layout.prediction;
    char path[2 * PATH_MAX] = "";
    if (check_alike(report->placement, error))
        return -1;
    bool named = pt_hub_is_name(model) && !pt_path_exists(model);
    if (model[0] != '/' && !named && !getcwd(path, PATH_MAX))
        return pt_fail(error, "cannot tell the current directory: %s; give the model's full path",
                       strerror(errno));
    pt_append(path, sizeof path, "%s%s", *path ? "/" : "", model);

    struct program program = program_of(plan);
    struct pt_bill bill = pt_report_bill(report);
    fprintf(out, "#!/bin/bash\n# usage: sbatch THIS-SCRIPT %s\n", program.arguments);
    fprintf(out, "# Predicted, not measured: %.3g s a step, and %.3g GiB of %.3g on each GPU.\n",
            prediction->step_seconds, prediction->peak_memory / PT_GIB,
            prediction->capacity / PT_GIB);
    if (bill.steps > 0)
        fprintf(out, "# So %.0f steps take %.3g days. The time limit allows %.0f%% more.\n",
                bill.steps, bill.days, 100 * (TIME_MARGIN - 1));
    put_requests(out, report);
    fprintf(out, "set -euo pipefail\n\n%smodel=", program.preamble);
    pt_put_shell_word(out, path, strlen(path));
    fprintf(out, "\nsrun --kill-on-bad-exit --parallel-layout-model=\"$model\" \\\n    %s",
            program.command);
    put_speed_flags(out, &plan->layout.spec);
    if (program.steps && bill.steps > 0)
        fprintf(out, " %s %.0f", program.steps, bill.steps);
    fputs(*program.command ? " \"$@\"\n" : "\"$@\"\n", out);
    return 0;
}
