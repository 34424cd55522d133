#include <math.h>
#include <string.h>

#include "common/arithmetic.h"
#include "launcher/render/json_values.h"
#include "launcher/report/parts.h"

static bool same_cause(const json_t *a, const json_t *b)
{
    static const char *const keys[] = {"cause", "rank", "dimension"};
    for (int i = 0; i < PT_COUNT(keys); i++) {
        const json_t *x = json_object_get(a, keys[i]), *y = json_object_get(b, keys[i]);
        if ((x || y) && !json_equal(x, y))
            return false;
    }
    return true;
}

/* The list has one place to spare, for the episode that is still growing. */
static void drop_excess(struct pt_episodes *episodes)
{
    if (episodes->count <= PT_MAX_EPISODES)
        return;
    struct pt_episode *list = episodes->list;
    int least = 0;
    for (int i = 1; i < episodes->count; i++)
        least = list[i].lost < list[least].lost ? i : least;
    json_decref(list[least].diagnosis);
    memmove(list + least, list + least + 1, (--episodes->count - least) * sizeof *list);
}

void pt_episodes_add(struct pt_episodes *episodes, const struct pt_step_line *line)
{
    json_t *diagnosis = pt_skim_tree(pt_skim_find(&line->fields, "diagnosis"));
    if (!json_is_string(json_object_get(diagnosis, "cause"))) {
        json_decref(diagnosis);
        return;
    }
    struct pt_episode *episode = episodes->count ? &episodes->list[episodes->count - 1] : NULL;
    if (!episode || episode->last != line->step - 1 || !same_cause(episode->diagnosis, diagnosis)) {
        drop_excess(episodes);
        episodes->seen++;
        episode = &episodes->list[episodes->count++];
        *episode = (struct pt_episode){.diagnosis = json_incref(diagnosis), .first = line->step};
    }
    episode->last = line->step;
    episode->steps++;
    episode->lost += fmin(fmax(json_number_value(json_object_get(diagnosis, "lost")), 0), 1);
    json_object_update_missing(episode->diagnosis, diagnosis);
    json_decref(diagnosis);
}

json_t *pt_episodes_finish(struct pt_episodes *episodes)
{
    drop_excess(episodes);
    json_t *list = json_array();
    for (int i = 0; i < episodes->count; i++) {
        const struct pt_episode *episode = &episodes->list[i];
        json_t *item =
            json_pack("{sI sI sf}", "from", (json_int_t)episode->first, "to",
                      (json_int_t)episode->last, "lost", episode->lost / (double)episode->steps);
        json_object_update_missing(item, episode->diagnosis);
        json_decref(episode->diagnosis);
        list = pt_json_append(list, item);
    }
    return list;
}
