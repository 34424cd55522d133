/*
 * Each task gives its record to its node's leader, and gets its variables and CPUs back. So a node
 * hears of the others once, and computes the placement once.
 */
#include "launcher/launch/launch.h"

#include <stdlib.h>

#include "common/handoff.h"
#include "launcher/launch/leader.h"
#include "launcher/launch/survey.h"

/* The other side of pt_lead. */
static int follow(struct pt_exchange *exchange, struct pt_blob mine, int timeout,
                  struct pt_blob *outcome, struct pt_error *error)
{
    struct pt_blob nothing = {0};
    struct pt_bytes told;
    if (pt_exchange_collect(exchange, mine, NULL, timeout, error) ||
        exchange->gather(exchange, nothing, NULL, timeout, error) ||
        pt_exchange_scatter(exchange, NULL, 0, &told, timeout, error))
        return -1;
    for (int rounds = told.size ? *(const unsigned char *)told.data : 0; rounds > 0; rounds--)
        if (exchange->gather(exchange, nothing, NULL, timeout, error))
            return -1;
    if (pt_exchange_scatter(exchange, NULL, 0, &told, timeout, error))
        return -1;
    return pt_blob_copy(told, outcome, error);
}

/* Fails only if the exchange does. What the step has decided is in `verdict`. */
static int confer(const struct pt_request *request, struct pt_exchange *exchange,
                  struct pt_blob mine, FILE *log, struct pt_environment *environment,
                  enum pt_status *verdict, struct pt_error *error)
{
    struct pt_blob outcome = {0};
    int result = pt_exchange_leads(exchange)
                     ? pt_lead(request, exchange, mine, log, &outcome, error)
                     : follow(exchange, mine, pt_request_timeout(request), &outcome, error);
    if (!result && outcome.size == 2 && outcome.data[0] == PT_HANDOFF_REPORTED)
        *verdict = outcome.data[1] == PT_BAD_INPUT ? PT_BAD_INPUT : PT_FAILED;
    else if (!result)
        result = pt_environment_read(outcome, environment, error);
    free(outcome.data);
    return result;
}

static int take_part(const struct pt_request *request, const struct pt_error *failure,
                     struct pt_blob mine, FILE *log, struct pt_environment *environment,
                     struct pt_error *error)
{
    struct pt_exchange *exchange;
    enum pt_status verdict = PT_OK;
    if (pt_exchange_open(request, log, &exchange, error)) {
        if (failure && error->message[0])
            *error = *failure; /* the user's own mistake comes first */
        return -1;
    }
    if (confer(request, exchange, mine, log, environment, &verdict, error)) {
        pt_say(log, error);
        exchange->abort(exchange);
        return -1;
    }
    if (exchange->close(exchange, pt_request_timeout(request), error))
        return -1;
    *error = (struct pt_error){.status = verdict};
    return verdict == PT_OK ? 0 : -1;
}

int pt_launch(const struct pt_request *request, const struct pt_error *failure, FILE *log,
              struct pt_environment *environment, struct pt_error *error)
{
    *environment = (struct pt_environment){0};
    /* Before it arrives, so that a task that hangs in this is named among the absent. */
    struct pt_survey survey = {0};
    if (!failure)
        pt_survey_task(request, &survey);

    struct pt_blob mine = {0};
    bool failed = pt_record_encode(&survey.record, failure, &mine, error) ||
                  take_part(request, failure, mine, log, environment, error);
    free(mine.data);
    if (failed)
        pt_say(log, error);
    return failed ? -1 : 0;
}
