/* `auto` in a live step: task 0's choice of a layout. */
#ifndef PENTAD_LAUNCHER_LAUNCH_AUTO_LAYOUT_H
#define PENTAD_LAUNCHER_LAUNCH_AUTO_LAYOUT_H

#include "launcher/launch/request.h"
#include "launcher/launch/step.h"
#include "planner/search/plan.h"

struct pt_choice {
    struct pt_plan plan;
    char layout[PT_SPEC_TEXT_SIZE]; /* for all tasks to place; nothing is left open in it */
};

/* The words after pentad-train, which may follow a wrapper such as env; NULL if it is not there. */
char *const *pt_find_worker(char *const *words);

/* `step` is assembled, but not placed. */
int pt_choose(const struct pt_request *request, const struct pt_model *model,
              const struct pt_step *step, struct pt_choice *choice, struct pt_error *error);

#endif
