#include "worker/run.h"

#include "common/clock.h"
#include "worker/checkpoint/export.h"
#include "worker/checkpoint/resume.h"
#include "worker/checkpoint/saver.h"
#include "worker/console.h"
#include "worker/metrics.h"
#include "worker/preflight/preflight.h"
#include "worker/stop.h"

enum {
    DEFAULT_SAVE_SECONDS = 15 * 60,
    DEFAULT_EVAL_EVERY = 100,
    MOST_SKIPPED = 10, /* steps in a row */
};

struct run {
    const struct pt_options *options;
    bool speaks; /* this is rank 0 */
    struct pt_trainer trainer;
    struct pt_resume resume;
    struct pt_saver saver;
    struct pt_stop stop;
    struct pt_metrics metrics;
    struct pt_progress progress;
    struct pt_monitor monitor;
    struct pt_step_record record; /* of the latest step */
    bool unreviewed;
    double last_save, last_step; /* when each was */
    int skipped;                 /* steps in a row */
    const char *stop_reason;     /* this rank's own, if it had one */
    bool stopping;
};

static struct pt_votes vote(void *voter)
{
    struct run *run = voter;
    run->stop_reason = pt_stop_reason(&run->stop, run->saver.longest);
    return (struct pt_votes){
        .save = !run->options->checkpoint_every && pt_now() - run->last_save > DEFAULT_SAVE_SECONDS,
        .stop = run->stop_reason,
    };
}

static int check_device(struct pt_trainer *trainer, struct pt_error *error)
{
    struct pt_preflight preflight;
    int status = pt_preflight_run(&preflight, trainer, pt_console_tell, error);
    pt_preflight_free(&preflight);
    return status;
}

/* Bad input ends the job here, before MPI or NCCL has started and could add its own noise. */
static int prepare(struct run *run, struct pt_error *error)
{
    const struct pt_options *options = run->options;
    struct pt_trainer *trainer = &run->trainer;
    if (pt_monitor_open(&run->monitor, trainer, error) || pt_trainer_plan(trainer, error) ||
        pt_resume_choose(&run->resume, error))
        return -1;
    run->metrics = (struct pt_metrics){.path = run->speaks ? options->metrics : NULL,
                                       .has_experts = trainer->shard.job.model.experts > 0,
                                       .append = options->checkpoint || options->resume_from};
    /* The export last, to see whether our own files are in its way. */
    if (pt_metrics_open(&run->metrics, error) ||
        (run->speaks && options->export && pt_export_check(trainer, error)) ||
        check_device(trainer, error))
        return -1;
    if (options->checkpoint) {
        trainer->vote = vote;
        trainer->voter = run;
        if (pt_saver_open(&run->saver, trainer, &run->resume.folder, error))
            return -1;
    }
    return pt_store_barrier(trainer->job->store, error);
}

static void enter(const struct run *run, enum pt_activity activity)
{
    pt_tracker_enter(run->trainer.engine->tracker, activity);
}

/* In this order, since a peer's collective may need this rank's attention. */
static int wind_down(struct run *run, struct pt_error *error)
{
    enter(run, PT_ACTIVITY_LEAVING);
    pt_engine_disconnect(run->trainer.engine);
    enter(run, PT_ACTIVITY_WRITING);
    return pt_saver_finish(&run->saver, error);
}

/* Before a failure that all ranks meet at once, which would lose a save that is under way. */
static int let_save_finish(struct run *run, struct pt_error *error)
{
    return wind_down(run, error) ? -1 : pt_store_barrier(run->trainer.job->store, error);
}

static int count_skipped(struct run *run, const struct pt_step_result *result,
                         struct pt_error *error)
{
    run->skipped = result->skipped ? run->skipped + 1 : 0;
    /* A run that is too short to reach the limit must not end as a success either. */
    bool ends_so =
        result->step == run->trainer.steps && (run->skipped > 1 || !run->trainer.position.updates);
    bool fails = run->skipped == MOST_SKIPPED || ends_so;
    if (fails && let_save_finish(run, error))
        return -1;
    if (fails)
        return pt_fail(error,
                       "step %lld has a loss of %g and a gradient norm of %g, and is number %d in "
                       "a row that is not finite; lower --lr, add --warmup, or %s",
                       (long long)result->step, result->loss, result->gradient_norm, run->skipped,
                       run->options->checkpoint ? "go back with --resume-from and --skip-batches"
                                                : "check the starting weights");
    if (run->skipped == 1 && run->speaks)
        PT_TELL(pt_console_tell,
                "the loss or the gradient of step %lld is not finite, so its update is skipped",
                (long long)result->step);
    return 0;
}

static bool is_due(const struct run *run, int64_t every)
{
    int64_t step = run->trainer.position.step;
    return step == run->trainer.steps || (every && step % every == 0);
}

/* Deals with the step in `record`, whose figures have arrived, unless that is done already. */
static int review(struct run *run, bool last, struct pt_error *error)
{
    bool due = run->unreviewed && run->speaks;
    run->unreviewed = false;
    if (!due)
        return 0;
    struct pt_review review;
    pt_monitor_review(&run->monitor, last, &review);
    if (review.diagnosis.is_news)
        PT_TELL(pt_console_tell, "step %lld: %s", (long long)run->record.result.step,
                review.diagnosis.text.message);
    return pt_metrics_write(&run->metrics, &run->record, &review, error);
}

static int record(struct run *run, const struct pt_step_result *result, struct pt_error *error)
{
    const struct pt_options *options = run->options;
    double seconds = pt_now() - run->last_step;
    run->last_step += seconds;
    enter(run, PT_ACTIVITY_REPORTING);
    if (review(run, false, error))
        return -1;
    if (run->speaks)
        pt_console_progress(&run->progress, result, seconds);
    run->record = (struct pt_step_record){
        .result = *result,
        .tokens_per_second = (double)run->progress.tokens_per_step / seconds,
        .evaluated = options->eval_data &&
                     is_due(run, options->eval_every ? options->eval_every : DEFAULT_EVAL_EVERY),
    };
    if (run->record.evaluated) {
        enter(run, PT_ACTIVITY_EVALUATING);
        if (pt_trainer_evaluate(&run->trainer, &run->record.eval_loss, error))
            return -1;
        enter(run, PT_ACTIVITY_REPORTING);
        if (run->speaks)
            pt_console_evaluation(result->step, run->record.eval_loss);
        run->last_step = pt_now();
    }
    pt_monitor_end_step(&run->monitor);
    run->unreviewed = true;
    return 0;
}

static int save(struct run *run, struct pt_error *error)
{
    run->last_save = pt_now();
    enter(run, PT_ACTIVITY_WRITING);
    if (pt_saver_finish(&run->saver, error))
        return -1;
    enter(run, PT_ACTIVITY_SNAPSHOT);
    return pt_saver_start(&run->saver, error);
}

static int end_step(struct run *run, const struct pt_step_result *result, struct pt_error *error)
{
    const struct pt_options *options = run->options;
    bool last = result->votes.stop || result->step == run->trainer.steps;
    bool saves = options->checkpoint &&
                 (last || result->votes.save || is_due(run, options->checkpoint_every) ||
                  is_due(run, options->keep_every));
    if (record(run, result, error))
        return -1;
    /* A step's line waits for the next step, unless no job might come to write it then. */
    if ((last || saves || result->skipped || run->trainer.job->spec.world == 1) &&
        (pt_monitor_hurry(&run->monitor, error) || review(run, last, error)))
        return -1;
    if (count_skipped(run, result, error))
        return -1;
    /* Weights that fail twice running have diverged, and must not displace a good checkpoint. */
    return saves && run->skipped <= (last ? 1 : 0) ? save(run, error) : 0;
}

static int run_steps(struct run *run, struct pt_error *error)
{
    struct pt_trainer *trainer = &run->trainer;
    const struct pt_workload *job = &trainer->shard.job;
    run->progress = (struct pt_progress){.steps = trainer->steps,
                                         .tokens_per_step = (int64_t)job->batch * job->seq};
    run->last_save = run->last_step = pt_now();
    if (run->speaks && trainer->position.step >= trainer->steps)
        PT_TELL(pt_console_tell, "all %lld steps are done already; --steps is the total",
                (long long)trainer->steps);
    if (run->speaks && run->options->checkpoint && pt_stop_watch_limit(&run->stop, error))
        return -1;
    while (trainer->position.step < trainer->steps && !run->stopping) {
        struct pt_step_result result;
        if (pt_trainer_step(trainer, trainer->position.step + 1, &result, error) ||
            end_step(run, &result, error))
            return -1;
        run->stopping = result.votes.stop && result.step < trainer->steps;
    }
    return 0;
}

static int finish(struct run *run, struct pt_error *error)
{
    struct pt_trainer *trainer = &run->trainer;
    if (wind_down(run, error))
        return -1;
    enter(run, PT_ACTIVITY_REPORTING);
    if (pt_metrics_close(&run->metrics, error))
        return -1;
    /* After the save, which an export that fails must not take with it. */
    enter(run, PT_ACTIVITY_EXPORTING);
    if (run->options->export && !run->stopping &&
        pt_export_trained(trainer, pt_console_tell, error))
        return -1;
    if (run->stopping && run->speaks)
        PT_TELL(pt_console_tell, "stopped after step %lld for %s; the same command goes on from %s",
                (long long)trainer->position.step,
                run->stop_reason ? run->stop_reason : "a signal to another rank",
                run->options->checkpoint);
    pt_monitor_close(&run->monitor);
    pt_saver_close(&run->saver);
    pt_resume_close(&run->resume);
    pt_trainer_close(trainer);
    return 0;
}

static int train(struct run *run, struct pt_error *error)
{
    if (prepare(run, error))
        return -1;
    if (run->speaks)
        pt_console_introduce(&run->trainer);
    if (pt_trainer_start(&run->trainer, error) || pt_resume_load(&run->resume, error) ||
        pt_monitor_start(&run->monitor, error) || run_steps(run, error))
        return -1;
    return finish(run, error);
}

int pt_run(const struct pt_options *options, const struct pt_job *job, struct pt_engine *engine,
           enum pt_status *ending, struct pt_error *error)
{
    /* Not on the stack: after a failure, threads may use it until the process ends. */
    static struct run run;
    run = (struct run){
        .options = options,
        .speaks = job->rank == 0,
        .trainer = {.options = options, .job = job, .engine = engine},
        .resume = {.trainer = &run.trainer, .tell = pt_console_tell},
        .stop = {.margin = (double)options->stop_before, .tell = pt_console_tell},
    };
    if (train(&run, error))
        return -1;
    *ending = run.stopping ? PT_RESUMABLE : PT_OK;
    return 0;
}
