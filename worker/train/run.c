#include "worker/train/run.h"

#include <string.h>

#include "common/clock.h"
#include "worker/monitor/metrics.h"
#include "worker/monitor/tensorboard.h"
#include "worker/parallel/supervisor.h"
#include "worker/train/canary.h"
#include "worker/train/console.h"
#include "worker/train/resume.h"
#include "worker/train/stop.h"
#include "worker/train/workload.h"

enum {
    DEFAULT_SAVE_SECONDS = 15 * 60,
    DEFAULT_EVAL_EVERY = 100,
    MOST_SKIPPED = 10,     /* steps in a row */
    MOST_FAILED_SAVES = 3, /* in a row */
};

struct training_run {
    struct pt_options options; /* with what the checkpoint adds */
    bool is_root;              /* this is rank 0 */
    pt_device_check *check_device;
    struct pt_trainer trainer;
    struct pt_resume resume;
    struct pt_saver saver;
    struct pt_stop stop;
    struct pt_metrics_file metrics;
    struct pt_tensorboard tensorboard;
    struct pt_progress_line progress;
    struct pt_monitor monitor;
    struct pt_step_record record; /* of the latest step */
    bool unreviewed;
    bool evaluated_first; /* by this job */
    double initial_eval_loss;
    double last_save, last_step; /* when each was */
    int64_t saved_step;          /* or the one that the job began after */
    int skipped;                 /* steps in a row */
    const char *stop_reason;     /* this rank's own, if it had one */
    bool stopping;
};

static struct pt_votes vote(void *voter)
{
    struct training_run *run = voter;
    run->stop_reason = pt_stop_reason(&run->stop, run->saver.longest);
    return (struct pt_votes){
        .save = !run->options.checkpoint_every && pt_now() - run->last_save > DEFAULT_SAVE_SECONDS,
        .stop = run->stop_reason,
    };
}

/* On rank 0. */
static int check_outputs(struct training_run *run, struct pt_error *error)
{
    const struct pt_options *options = &run->options;
    run->metrics = (struct pt_metrics_file){.options = options,
                                            .path = options->metrics,
                                            .run = run->resume.lineage.run,
                                            .owns_unnamed = run->resume.continues_format_1,
                                            .tell = pt_console_tell};
    run->tensorboard = (struct pt_tensorboard){
        .directory = options->tensorboard, .run = run->resume.lineage.run, .tell = pt_console_tell};
    const struct pt_checkpoint *then = &run->resume.then;
    struct pt_manifest now = pt_resume_describe(&run->resume);
    struct pt_export export = pt_resume_export(options, &run->resume.origin);
    bool again = !then->damaged && then->manifest.export == now.export &&
                 then->manifest.lineage.run == now.lineage.run;
    if (options->export && pt_export_check(&export, &now, again, error))
        return -1;
    if (pt_tensorboard_check(&run->tensorboard, error))
        return -1;
    return pt_metrics_file_check(&run->metrics, error);
}

static int prepare_to_save(struct training_run *run, struct pt_error *error)
{
    run->trainer.vote = vote;
    run->trainer.voter = run;
    run->stop =
        (struct pt_stop){.margin = (double)run->options.stop_before, .tell = pt_console_tell};
    if (pt_resume_open_saver(&run->resume, &run->saver, error))
        return -1;
    /* So that no directory is made for a job that another rank refuses. */
    return pt_store_barrier(run->trainer.job->store, error) ? -1
                                                            : pt_resume_claim(&run->resume, error);
}

/* Bad input ends the job here, before MPI or NCCL has started and could add its own noise. */
static int prepare(struct training_run *run, struct pt_error *error)
{
    struct pt_trainer *trainer = &run->trainer;
    run->monitor.recipe = pt_asked_dtype(&run->options, &trainer->job->spec).recipe;
    if (pt_workload_check_dtype(&run->options, &trainer->job->spec, trainer->engine, error) ||
        pt_monitor_open(&run->monitor, run->options.metrics || run->options.tensorboard, error) ||
        pt_resume_choose(&run->resume, error) || pt_trainer_plan(trainer, error) ||
        pt_resume_verify(&run->resume, error) || (run->is_root && check_outputs(run, error)) ||
        run->check_device(trainer, error) ||
        (pt_options_save(&run->options) && prepare_to_save(run, error)))
        return -1;
    return pt_agreement_open(&run->resume.agreement, trainer->job, error);
}

static void enter(const struct training_run *run, enum pt_activity activity)
{
    pt_tracker_enter(run->trainer.engine->tracker, activity);
}

/* In this order, since a peer's collective may need this rank's attention. */
static void wind_down(struct training_run *run)
{
    enter(run, PT_ACTIVITY_LEAVING);
    pt_engine_disconnect(run->trainer.engine);
    enter(run, PT_ACTIVITY_WRITING);
    pt_saver_finish(&run->saver);
    enter(run, PT_ACTIVITY_REPORTING);
    pt_metrics_file_close(&run->metrics);
    pt_tensorboard_close(&run->tensorboard);
    if (!run->resume.named)
        pt_directory_remove_if_empty(&run->resume.directory);
}

static int count_skipped(struct training_run *run, const struct pt_step_result *result,
                         struct pt_error *error)
{
    run->skipped = result->skipped ? run->skipped + 1 : 0;
    /* A run that is too short to reach the limit must not end as a success either. */
    bool ends_so =
        result->step == run->trainer.steps && (run->skipped > 1 || !run->trainer.position.updates);
    if (run->skipped == MOST_SKIPPED || ends_so) {
        wind_down(run); /* all ranks fail at once, which would lose a save that is under way */
        if (pt_store_barrier(run->trainer.job->store, error))
            return -1;
        return pt_fail(error,
                       "step %lld has a loss of %g and a gradient norm of %g, and is number %d in "
                       "a row that is not finite; lower --lr, add --warmup, or %s",
                       (long long)result->step, result->loss, result->gradient_norm, run->skipped,
                       run->options.checkpoint ? "go back with --resume-from and --skip-batches"
                                               : "check the starting weights");
    }
    if (run->skipped == 1 && run->is_root)
        PT_TELL(pt_console_tell,
                "the loss or the gradient of step %lld is not finite, so its update is skipped",
                (long long)result->step);
    return 0;
}

static bool is_due(const struct training_run *run, int64_t every)
{
    int64_t step = run->trainer.position.step;
    return step == run->trainer.steps || (every && step % every == 0);
}

static void write_record(struct training_run *run, const struct pt_step_record *record,
                         const struct pt_review *review)
{
    pt_metrics_write(&run->metrics, record, review);
    pt_tensorboard_write(&run->tensorboard, record->result.step,
                         pt_metrics_figures(record, review));
}

/* Deals with the step in `record`, whose timings have arrived, unless that is done already. */
static void review(struct training_run *run, bool last)
{
    bool due = run->unreviewed && run->is_root;
    run->unreviewed = false;
    if (!due)
        return;
    struct pt_review review;
    pt_monitor_review(&run->monitor, last, &review);
    if (review.diagnosis.is_news)
        PT_TELL(pt_console_tell, "step %lld: %s", (long long)run->record.result.step,
                review.diagnosis.text.message);
    write_record(run, &run->record, &review);
}

static int record(struct training_run *run, const struct pt_step_result *result,
                  struct pt_error *error)
{
    const struct pt_options *options = &run->options;
    double seconds = pt_now() - run->last_step;
    run->last_step += seconds;
    run->trainer.position.tokens += result->tokens;
    enter(run, PT_ACTIVITY_REPORTING);
    review(run, false);
    if (run->is_root)
        pt_console_progress(&run->progress, result, seconds);
    run->record = (struct pt_step_record){
        .result = *result,
        .tokens_per_second = (double)run->progress.tokens_per_step / seconds,
        .tokens_seen = run->trainer.position.tokens,
        .evaluated_first = run->evaluated_first && result->step == 1,
        .initial_eval_loss = run->initial_eval_loss,
        .has_experts = pt_model_experts(&run->trainer.shard.job.model) > 0,
        .evaluated = options->eval_data &&
                     is_due(run, options->eval_every ? options->eval_every : DEFAULT_EVAL_EVERY),
    };
    if (run->record.evaluated) {
        enter(run, PT_ACTIVITY_EVALUATING);
        if (pt_trainer_evaluate(&run->trainer, &run->record.eval_loss, error))
            return -1;
        enter(run, PT_ACTIVITY_REPORTING);
        run->record.evaluated = !run->trainer.starved;
        if (run->is_root && run->record.evaluated)
            pt_console_evaluation(result->step, true, run->record.eval_loss);
        run->last_step = pt_now();
    }
    pt_monitor_end_step(&run->monitor, pt_take_expert_load(run->trainer.stage.dispatcher));
    run->unreviewed = true;
    return 0;
}

/*
 * A GPU's own failure names the GPU, and is its node's fault. That of a collective may be any
 * rank's, and then the store finds the one that is lost.
 */
static int blame_device(const struct training_run *run, struct pt_error *error)
{
    const struct pt_engine *engine = run->trainer.engine;
    bool at_fault =
        engine->backend->library && strstr(error->message, pt_engine_describe(engine).name);
    return at_fault ? pt_job_blame_node(run->trainer.job, error) : -1;
}

/* The other ranks go on until this one ends the job, once their part of the save is written. */
static int report_corruption(struct training_run *run, const struct pt_error *wrong,
                             struct pt_error *error)
{
    enter(run, PT_ACTIVITY_WRITING);
    pt_saver_finish(&run->saver);
    pt_error_set(error, PT_FAILED,
                 "%s, has begun to give wrong answers: %s; step %lld is %s, and the same command "
                 "goes on from the checkpoint before it",
                 pt_gpu_label(&run->trainer).text, wrong->message, (long long)run->saved_step,
                 run->saver.failures ? "not saved" : "set aside");
    return pt_job_blame_node(run->trainer.job, error);
}

/* A disk may be full for a while, but a run that can no longer save should not go on for days. */
static int save(struct training_run *run, bool last, struct pt_error *error)
{
    struct pt_saver *saver = &run->saver;
    run->last_save = pt_now();
    run->saved_step = run->trainer.position.step;
    enter(run, PT_ACTIVITY_WRITING);
    pt_saver_finish(saver);
    bool last_try = saver->failures == MOST_FAILED_SAVES - 1;
    enter(run, PT_ACTIVITY_SNAPSHOT);
    struct pt_error finding;
    enum pt_canary_verdict verdict = pt_canary_run(&run->trainer, &finding);
    if (verdict == PT_CANARY_NO_ROOM)
        PT_TELL(pt_console_tell, "rank %d cannot check its GPU at step %lld: %s",
                run->trainer.job->rank, (long long)run->saved_step, finding.message);
    saver->distrusts_device = verdict == PT_CANARY_WRONG;
    struct pt_manifest now = pt_resume_describe(&run->resume);
    if (pt_saver_start(saver, &run->trainer.optimizer, &now, last || last_try, error))
        return blame_device(run, error);
    if (saver->distrusts_device)
        return report_corruption(run, &finding, error);
    if (last_try) {
        enter(run, PT_ACTIVITY_WRITING);
        pt_saver_finish(saver);
        run->stopping |= saver->failures > 0;
    }
    return 0;
}

static int end_step(struct training_run *run, const struct pt_step_result *result,
                    struct pt_error *error)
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
        if (trained && pt_monitor_flush(&run->monitor, error))
            return -1;
        review(run, last);
    }
    if (trained && count_skipped(run, result, error))
        return -1;
    /* Weights that fail twice running have diverged, and must not displace a good checkpoint. */
    return saves && run->skipped <= (last ? 1 : 0) ? save(run, last, error) : 0;
}

/* It is part of starting, and so of no step's time. */
static int evaluate_first(struct training_run *run, struct pt_error *error)
{
    struct pt_trainer *trainer = &run->trainer;
    if (pt_trainer_evaluate(trainer, &run->initial_eval_loss, error))
        return -1;
    run->evaluated_first = !trainer->starved;
    if (run->is_root && trainer->starved)
        PT_TELL(pt_console_tell, "%s",
                "--eval-data could not be read for the first evaluation; the next tries again");
    trainer->starved = false;
    trainer->data_fault.status = PT_OK;
    if (!run->is_root || !run->evaluated_first)
        return 0;
    pt_console_evaluation(0, true, run->initial_eval_loss);
    struct pt_step_record record = {.eval_only = true, .eval_loss = run->initial_eval_loss};
    pt_tensorboard_write(&run->tensorboard, 0, pt_metrics_figures(&record, NULL));
    return 0;
}

static int evaluate_only(struct training_run *run, struct pt_error *error)
{
    struct pt_step_record record = {.result.step = run->trainer.position.step, .eval_only = true};
    enter(run, PT_ACTIVITY_EVALUATING);
    if (pt_trainer_evaluate(&run->trainer, &record.eval_loss, error))
        return -1;
    enter(run, PT_ACTIVITY_REPORTING);
    if (!run->is_root)
        return 0;
    pt_console_evaluation(record.result.step, false, record.eval_loss);
    write_record(run, &record, &(struct pt_review){.run = &run->monitor.run});
    return 0;
}

static int run_steps(struct training_run *run, struct pt_error *error)
{
    struct pt_trainer *trainer = &run->trainer;
    const struct pt_workload *job = &trainer->shard.job;
    run->progress = (struct pt_progress_line){.steps = trainer->steps,
                                              .tokens_per_step = (int64_t)job->batch * job->seq};
    if (run->options.eval_data && trainer->position.step == 0 && evaluate_first(run, error))
        return -1;
    run->last_save = run->last_step = pt_now();
    run->saved_step = trainer->position.step;
    if (run->is_root && trainer->position.step >= trainer->steps)
        PT_TELL(pt_console_tell, "all %lld steps are done already; --steps is the total%s",
                (long long)trainer->steps,
                run->options.steps ? "" : ", and without it a run ends after one pass");
    if (run->is_root && run->options.checkpoint && pt_stop_watch_limit(&run->stop, error))
        return -1;
    if (run->options.checkpoint)
        pt_stop_begin_steps();
    while (trainer->position.step < trainer->steps && !run->stopping) {
        struct pt_step_result result;
        if (pt_trainer_step(trainer, trainer->position.step + 1, &result, error))
            return blame_device(run, error);
        if (run->is_root && trainer->steps_here == 1)
            pt_supervisor_tell_training(result.step, trainer->job->spec.world, job->batch,
                                        job->mbs);
        if (end_step(run, &result, error))
            return -1;
    }
    return 0;
}

/* For a failure that all ranks know of. The others wait until the one that met it ends the job. */
static int fail_together(const struct training_run *run, bool met, struct pt_error *error)
{
    struct pt_store *store = run->trainer.job->store;
    if (!pt_store_barrier(store, error) && !met)
        pt_store_barrier(store, error);
    return -1;
}

static void tell_stop(const struct training_run *run)
{
    const struct pt_trainer *trainer = &run->trainer;
    const char *reason = run->stop_reason ? run->stop_reason : "a signal to another rank";
    if (run->is_root && run->saved_step > 0)
        PT_TELL(
            pt_console_tell, "stopped after step %lld for %s; the same command%s goes on from %s",
            (long long)trainer->position.step, trainer->starved ? "a fault in the data" : reason,
            run->resume.named ? "" : " with --checkpoint", run->options.checkpoint);
}

/* The save and the export are each tried, whatever becomes of the other. */
static int deliver(struct training_run *run, struct pt_error *error)
{
    const struct pt_trainer *trainer = &run->trainer;
    int rank = trainer->job->rank;
    bool done = trainer->position.step >= trainer->steps;
    run->stopping = !done;
    enter(run, PT_ACTIVITY_EXPORTING);
    struct pt_manifest now = pt_resume_describe(&run->resume);
    struct pt_export export = pt_resume_export(&run->options, &run->resume.origin);
    bool failed =
        done && export.path &&
        pt_export_trained(&export, &now, &trainer->optimizer, &run->resume.agreement, error);
    if (run->saver.failures) {
        if (failed && run->is_root)
            pt_console_tell(error);
        enter(run, PT_ACTIVITY_WRITING);
        pt_saver_rescue(&run->saver, run->resume.default_name, error);
        return fail_together(run, rank == run->saver.culprit, error);
    }
    if (failed && run->is_root && run->options.checkpoint)
        PT_TELL(pt_console_tell,
                "all steps are saved, so --checkpoint %s --export DIR can export them",
                run->options.checkpoint);
    if (failed)
        return fail_together(run, rank == run->resume.agreement.culprit, error);
    if (!done)
        tell_stop(run);
    if (!trainer->starved)
        return 0;
    *error = trainer->data_fault;
    return fail_together(run, error->status != PT_OK, error);
}

static int finish(struct training_run *run, struct pt_error *error)
{
    struct pt_trainer *trainer = &run->trainer;
    wind_down(run);
    if (run->saver.set_aside) /* the rank with that GPU ends the job, and nothing is exported */
        return fail_together(run, false, error);
    if (!run->options.eval_only && deliver(run, error))
        return -1;
    pt_monitor_close(&run->monitor);
    pt_saver_close(&run->saver);
    pt_resume_close(&run->resume);
    pt_trainer_close(trainer);
    return 0;
}

static int start_monitor(struct training_run *run, struct pt_error *error)
{
    struct pt_trainer *trainer = &run->trainer;
    struct pt_monitor *monitor = trainer->monitor = &run->monitor;
    monitor->info.attention = trainer->attention;
    monitor->info.planned_gib = (float)trainer->memory.total * 0x1p-30F;
    return pt_monitor_start(monitor, &trainer->mesh, &trainer->shard, error);
}

static int train(struct training_run *run, struct pt_error *error)
{
    if (prepare(run, error))
        return -1;
    if (run->is_root)
        pt_console_introduce(&run->trainer);
    if (pt_trainer_start(&run->trainer, error) || pt_resume_load(&run->resume, error) ||
        start_monitor(run, error) ||
        (run->options.eval_only ? evaluate_only : run_steps)(run, error))
        return -1;
    return finish(run, error);
}

int pt_run(const struct pt_options *options, const struct pt_job *job, struct pt_engine *engine,
           pt_device_check *check_device, enum pt_status *ending, struct pt_error *error)
{
    /* Not on the stack: after a failure, threads may use it until the process ends. */
    static struct training_run run;
    run = (struct training_run){
        .options = *options,
        .is_root = job->rank == 0,
        .check_device = check_device,
        .trainer = {.options = &run.options, .job = job, .engine = engine},
        .resume = {.trainer = &run.trainer, .options = &run.options},
        .monitor = {.job = job, .engine = engine, .stall_timeout = &run.options.stall_timeout},
    };
    if (train(&run, error))
        return -1;
    *ending = run.stopping ? PT_RESUMABLE : PT_OK;
    return 0;
}
