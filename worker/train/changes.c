#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "worker/train/resume.h"

#define OTHER_SAMPLES ", so some tokens may be seen again or never"

struct setting {
    char name[32], value[32];
};

/* Moves past one word of a record. */
static bool next_setting(const char **record, struct setting *setting)
{
    char word[sizeof *setting];
    int length = 0;
    if (sscanf(*record, "%63s%n", word, &length) != 1)
        return false;
    *record += length;
    snprintf(setting->value, sizeof setting->value, "on");
    return sscanf(word, "%31[^=]=%31s", setting->name, setting->value) > 0;
}

/* Whether `record` has the same setting with another value, which is then in `other`. */
static bool differs(const struct setting *setting, const char *record, struct setting *other)
{
    while (next_setting(&record, other))
        if (!strcmp(other->name, setting->name))
            return strcmp(other->value, setting->value) != 0;
    return false;
}

static bool reshapes_schedule(const struct pt_manifest *then, const struct pt_manifest *now)
{
    const char *warmup = strstr(now->settings, "--warmup=");
    double length = warmup ? strtod(strchr(warmup, '=') + 1, NULL) : 0;
    bool decays = strstr(now->settings, "--lr-schedule=cosine") ||
                  strstr(now->settings, "--lr-schedule=linear");
    return then->steps && then->steps != now->steps &&
           ((length > 0 && length < 1) || strstr(now->settings, "--lr-schedule=wsd") ||
            (decays && strstr(now->settings, "--decay-steps=default")));
}

static void ignore(const struct pt_error *note)
{
    (void)note;
}

bool pt_changes_tell(const struct pt_manifest *then, const struct pt_manifest *now,
                     void (*tell)(const struct pt_error *note), struct pt_error *decisive)
{
    struct setting is, was;
    bool any = now->data_identity != then->data_identity ||
               (now->data_sizes == then->data_sizes && now->data_contents != then->data_contents);
    tell = tell ? tell : ignore;
    if (any) {
        pt_error_set(decisive, PT_OK, "the data set has changed");
        PT_TELL(tell, "the data set has changed since the checkpoint" OTHER_SAMPLES);
    }
    for (const char *record = now->settings; next_setting(&record, &is);) {
        if (!differs(&is, then->settings, &was))
            continue;
        bool reorders = !strcmp(is.name, "--seq") || !strcmp(is.name, "--seed") ||
                        !strcmp(is.name, "--no-shuffle");
        PT_TELL(tell, "%s has changed from %s to %s%s",
                strcmp(is.name, "--batch") ? is.name : "the batch size", was.value, is.value,
                reorders ? OTHER_SAMPLES : "");
        if (!any && pt_option_is_mathematical(is.name)) {
            any = true;
            pt_error_set(decisive, PT_OK, "%s was %s and is now %s", is.name, was.value, is.value);
        }
    }
    if (reshapes_schedule(then, now)) {
        struct pt_error note;
        pt_error_set(
            &note, PT_OK,
            "the run's length has changed from %lld to %lld steps, and with it the schedule",
            (long long)then->steps, (long long)now->steps);
        tell(&note);
        if (!any)
            *decisive = note;
        /* Whoever goes back to a step means the weights as they were then. */
        any |= !*now->resumed_from;
    }
    if (*then->dtype && strcmp(then->dtype, now->dtype) != 0)
        PT_TELL(tell, "the dtype has changed from %s to %s", then->dtype, now->dtype);
    if (then->held_out_tokens && !now->held_out_tokens)
        PT_TELL(tell, "the run had --eval-data, and goes on without");
    if (then->format == 1)
        PT_TELL(tell, "a checkpoint of format 1 does not record the learning rate or AdamW's "
                      "settings, so those are as given now");
    return any;
}

void pt_changes_word_inherited(const char *before, const char *after, struct pt_error *note)
{
    char list[PT_SETTINGS_SIZE] = "";
    struct setting is, was;
    while (next_setting(&after, &is)) {
        if (!differs(&is, before, &was))
            continue;
        pt_append(list, sizeof list, " %s", is.name);
        if (strcmp(is.value, "on") != 0)
            pt_append(list, sizeof list, " %s", is.value);
    }
    pt_error_set(note, PT_OK, "%s%s", *list ? "as the checkpoint records:" : "", list);
}
