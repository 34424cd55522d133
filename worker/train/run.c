#include "worker/train/run.h"

#include "common/clock.h"
#include "worker/checkpoint/export.h"
#include "worker/checkpoint/restore.h"
#include "worker/checkpoint/room.h"
#include "worker/checkpoint/saver.h"
#include "worker/monitor/console.h"
#include "worker/monitor/metrics.h"
#include "worker/tools/preflight/preflight.h"
#include "worker/train/stop.h"

enum {
    DEFAULT_SAVE_SECONDS = 15 * 60,
    DEFAULT_EVAL_EVERY = 100,
    MOST_SKIPPED = 10,     /* steps in a row */
    MOST_FAILED_SAVES = 3, /* in a row */
};

struct run {
    struct pt_options options; /* with what the checkpoint adds */
    bool speaks;               /* this is rank 0 */
    struct pt_trainer trainer;
    struct pt_resume resume;
    struct pt_agreement agreement;
    struct pt_saver saver;
    struct pt_stop stop;
    struct pt_metrics_file metrics;
    struct pt_progress progress;
    struct pt_monitor monitor;
    struct pt_step_record record; /* of the latest step */
    bool unreviewed;
    double last_save, last_step; /* when each was */
    int64_t saved_step;          /* or the one that the job began after */
    int skipped;                 /* steps in a row */
    const char *stop_reason;     /* this rank's own, if it had one */
    bool stopping;
};

static struct pt_votes vote(void *voter)
{
    struct run *run = voter;
    run->stop_reason = pt_stop_reason(&run->stop, run->saver.longest);
    return (struct pt_votes){
        .save = !run->options.checkpoint_every && pt_now() - run->last_save > DEFAULT_SAVE_SECONDS,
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

/* On rank 0. */
static int check_outputs(struct run *run, struct pt_error *error)
{
    const struct pt_options *options = &run->options;
    run->metrics = (struct pt_metrics_file){.path = options->metrics,
                                            .run = run->resume.lineage.run,
                                            .owns_unnamed = run->resume.continues_format_1,
                                            .tell = pt_console_tell};
    if (options->export && pt_export_check(&run->resume, error))
        return -1;
    return pt_metrics_file_check(&run->metrics, error);
}

static int prepare_to_save(struct run *run, struct pt_error *error)
{
    run->trainer.vote = vote;
    run->trainer.voter = run;
    run->stop =
        (struct pt_stop){.margin = (double)run->options.stop_before, .tell = pt_console_tell};
    if (pt_saver_open(&run->saver, &run->resume, &run->agreement, error) ||
        (run->speaks && pt_room_check(&run->saver, error)))
        return -1;
    /* So that no directory is made for a job that another rank refuses. */
    return pt_store_barrier(run->trainer.job->store, error) ? -1
                                                            : pt_resume_claim(&run->resume, error);
}

/* Bad input ends the job here, before MPI or NCCL has started and could add its own noise. */
static int prepare(struct run *run, struct pt_error *error)
{
    struct pt_trainer *trainer = &run->trainer;
    if (pt_monitor_open(&run->monitor, trainer, error) || pt_resume_choose(&run->resume, error) ||
        pt_trainer_plan(trainer, error) || pt_resume_verify(&run->resume, error) ||
        (run->speaks && check_outputs(run, error)) || check_device(trainer, error) ||
        (pt_options_save(&run->options) && prepare_to_save(run, error)))
        return -1;
    return pt_agreement_open(&run->agreement, trainer->job, error);
}

static void enter(const struct run *run, enum pt_activity activity)
{
    pt_tracker_enter(run->trainer.engine->tracker, activity);
}

/* In this order, since a peer's collective may need this rank's attention. */
static void wind_down(struct run *run)
{
    enter(run, PT_ACTIVITY_LEAVING);
    pt_engine_disconnect(run->trainer.engine);
    enter(run, PT_ACTIVITY_WRITING);
    pt_saver_finish(&run->saver);
    enter(run, PT_ACTIVITY_REPORTING);
    pt_metrics_file_close(&run->metrics);
    if (run->speaks)
        pt_resume_withdraw(&run->resume);
}

/* Before a failure that all ranks meet at once, which would lose a save that is under way. */
static int let_save_finish(struct run *run, struct pt_error *error)
{
    wind_down(run);
    return pt_store_barrier(run->trainer.job->store, error);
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
                       run->options.checkpoint ? "go back with --resume-from and --skip-batches"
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
static void review(struct run *run, bool last)
{
    bool due = run->unreviewed && run->speaks;
    run->unreviewed = false;
    if (!due)
        return;
    struct pt_review review;
    pt_monitor_review(&run->monitor, last, &review);
    if (review.diagnosis.is_news)
        PT_TELL(pt_console_tell, "step %lld: %s", (long long)run->record.result.step,
                review.diagnosis.text.message);
    pt_metrics_write(&run->metrics, &run->record, &review);
}

static int record(struct run *run, const struct pt_step_result *result, struct pt_error *error)
{
    const struct pt_options *options = &run->options;
    double seconds = pt_now() - run->last_step;
    run->last_step += seconds;
    enter(run, PT_ACTIVITY_REPORTING);
    review(run, false);
    if (run->speaks)
        pt_console_progress(&run->progress, result, seconds);
    run->record = (struct pt_step_record){
        .result = *result,
        .tokens_per_second = (double)run->progress.tokens_per_step / seconds,
        .has_experts = run->trainer.shard.job.model.experts > 0,
        .evaluated = options->eval_data &&
                     is_due(run, options->eval_every ? options->eval_every : DEFAULT_EVAL_EVERY),
    };
    if (run->record.evaluated) {
        enter(run, PT_ACTIVITY_EVALUATING);
        if (pt_trainer_evaluate(&run->trainer, &run->record.eval_loss, error))
            return -1;
        enter(run, PT_ACTIVITY_REPORTING);
        run->record.evaluated = !run->trainer.starved;
        if (run->speaks && run->record.evaluated)
            pt_console_evaluation(result->step, run->record.eval_loss);
        run->last_step = pt_now();
    }
    pt_monitor_end_step(&run->monitor);
    run->unreviewed = true;
    return 0;
}

/* A disk may be full for a while, but a run that can no longer save should not go on for days. */
static int save(struct run *run, bool last, struct pt_error *error)
{
    struct pt_saver *saver = &run->saver;
    run->last_save = pt_now();
    run->saved_step = run->trainer.position.step;
    enter(run, PT_ACTIVITY_WRITING);
    pt_saver_finish(saver);
    bool last_try = saver->failures == MOST_FAILED_SAVES - 1;
    enter(run, PT_ACTIVITY_SNAPSHOT);
    if (pt_saver_start(saver, last || last_try, error))
        return -1;
    if (last_try) {
        enter(run, PT_ACTIVITY_WRITING);
        pt_saver_finish(saver);
        run->stopping |= saver->failures > 0;
    }
    return 0;
}

static int end_step(struct run *run, const struct pt_step_result *result, struct pt_error *error)
{
    const struct pt_options *options = &run->options;
    const struct pt_trainer *trainer = &run->trainer;
    bool trained = !trainer->starved;
    if (trained && record(run, result, error))
        return -1;
    run->stopping = result->votes.stop || trainer->starved;
    bool last = run->stopping || result->step == trainer->steps;
    bool saves = options->checkpoint && trainer->position.step > run->saved_step &&
                 (last || result->votes.save || is_due(run, options->checkpoint_every) ||
                  is_due(run, options->keep_every));
    /* A step's line waits for the next step, unless no job might come to write it then. */
    if (last || saves || result->skipped || trainer->job->spec.world == 1) {
        if (trained && pt_monitor_hurry(&run->monitor, error))
            return -1;
        review(run, last);
    }
    if (trained && count_skipped(run, result, error))
        return -1;
    /* Weights that fail twice running have diverged, and must not displace a good checkpoint. */
    return saves && run->skipped <= (last ? 1 : 0) ? save(run, last, error) : 0;
}

static int run_steps(struct run *run, struct pt_error *error)
{
    struct pt_trainer *trainer = &run->trainer;
    const struct pt_workload *job = &trainer->shard.job;
    run->progress = (struct pt_progress){.steps = trainer->steps,
                                         .tokens_per_step = (int64_t)job->batch * job->seq};
    run->last_save = run->last_step = pt_now();
    run->saved_step = trainer->position.step;
    if (run->speaks && trainer->position.step >= trainer->steps)
        PT_TELL(pt_console_tell, "all %lld steps are done already; --steps is the total%s",
                (long long)trainer->steps,
                run->options.steps ? "" : ", and without it a run ends after one pass");
    if (run->speaks && run->options.checkpoint && pt_stop_watch_limit(&run->stop, error))
        return -1;
    if (run->options.checkpoint)
        pt_stop_begin_steps();
    while (trainer->position.step < trainer->steps && !run->stopping) {
        struct pt_step_result result;
        if (pt_trainer_step(trainer, trainer->position.step + 1, &result, error) ||
            end_step(run, &result, error))
            return -1;
    }
    return 0;
}

/* For a failure that all ranks know of. The others wait until the one that met it ends the job. */
static int fail_together(const struct run *run, bool met, struct pt_error *error)
{
    struct pt_store *store = run->trainer.job->store;
    if (!pt_store_barrier(store, error) && !met)
        pt_store_barrier(store, error);
    return -1;
}

static void tell_stop(const struct run *run)
{
    const struct pt_trainer *trainer = &run->trainer;
    const char *reason = run->stop_reason ? run->stop_reason : "a signal to another rank";
    if (run->speaks && run->saved_step > 0)
        PT_TELL(
            pt_console_tell, "stopped after step %lld for %s; the same command%s goes on from %s",
            (long long)trainer->position.step, trainer->starved ? "a fault in the data" : reason,
            run->resume.named ? "" : " with --checkpoint", run->options.checkpoint);
}

/* The save and the export are each tried, whatever becomes of the other. */
static int deliver(struct run *run, struct pt_error *error)
{
    const struct pt_trainer *trainer = &run->trainer;
    int rank = trainer->job->rank;
    bool done = trainer->position.step >= trainer->steps;
    run->stopping = !done;
    enter(run, PT_ACTIVITY_EXPORTING);
    bool failed =
        done && run->options.export && pt_export_trained(&run->resume, &run->agreement, error);
    if (run->saver.failures) {
        if (failed && run->speaks)
            pt_console_tell(error);
        enter(run, PT_ACTIVITY_WRITING);
        pt_saver_rescue(&run->saver, error);
        return fail_together(run, rank == run->saver.culprit, error);
    }
    if (failed && run->speaks && run->options.checkpoint)
        PT_TELL(pt_console_tell,
                "all steps are saved, so --checkpoint %s --export DIR can export them",
                run->options.checkpoint);
    if (failed)
        return fail_together(run, rank == run->agreement.culprit, error);
    if (!done)
        tell_stop(run);
    if (!trainer->starved)
        return 0;
    *error = trainer->data_fault;
    return fail_together(run, error->status != PT_OK, error);
}

static int finish(struct run *run, struct pt_error *error)
{
    struct pt_trainer *trainer = &run->trainer;
    wind_down(run);
    if (deliver(run, error))
        return -1;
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
    if (pt_trainer_start(&run->trainer, error) || pt_restore(&run->resume, error) ||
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
        .options = *options,
        .speaks = job->rank == 0,
        .trainer = {.options = &run.options, .job = job, .engine = engine},
        .resume = {.trainer = &run.trainer, .options = &run.options, .tell = pt_console_tell},
    };
    if (train(&run, error))
        return -1;
    *ending = run.stopping ? PT_RESUMABLE : PT_OK;
    return 0;
}
