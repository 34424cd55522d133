/* The words for what a replay finds wrong. */
#include "worker/tools/dry_run/replay_state.h"

#include <string.h>

#include "common/text.h"

#define ADVICE "; this is a fault in pentad-train, so please report it with this command line"

enum { RANKS_LISTED = 8, MESSAGES_LISTED = 2, WAITERS_LISTED = 4 };

struct words {
    char text[768];
};

#define SAY(words, ...) pt_append((words)->text, sizeof(words)->text, __VA_ARGS__)

static void say_members(struct words *words, const struct pt_members *members)
{
    SAY(words, "the %s group of %d ranks (", members->name, members->size);
    for (int i = 0; i < members->size && i < RANKS_LISTED; i++)
        SAY(words, "%s%d", i ? ", " : "", members->ranks[i]);
    SAY(words, "%s)", members->size > RANKS_LISTED ? ", ..." : "");
}

static void say_message(struct words *words, const struct pt_player *player, int number)
{
    const struct pt_op_message *message = &player->op->messages[number];
    SAY(words, "%s %lld %s %s rank %d", message->send ? "send" : "receive",
        (long long)message->count, pt_dtype_name(message->type), message->send ? "to" : "from",
        player->venue->members->ranks[message->peer]);
}

/* " (its call 7 there; forward 2, layer 5)" */
static void say_place(struct words *words, const struct pt_player *player)
{
    const struct pt_op *ranges[PT_MAX_RANGE_DEPTH] = {0};
    int depth = 0;
    long long calls = 1;
    for (int64_t i = 0; i < player->at; i++) {
        const struct pt_op *op = player->script->ops[i];
        calls += op->kind > PT_OP_JOIN && op->join == player->op->join;
        if (op->kind == PT_OP_BEGIN_RANGE)
            ranges[depth++] = op;
        depth -= op->kind == PT_OP_END_RANGE && depth > 0;
    }
    SAY(words, " (its call %lld there", calls);
    for (int i = 0; i < depth; i++) {
        SAY(words, "%s%s", i ? ", " : "; ", ranges[i]->name);
        if (ranges[i]->number >= 0)
            SAY(words, " %d", ranges[i]->number);
    }
    SAY(words, ")");
}

/* Of an exchange, tells that one message, or else the first that are still open. */
static void say_call(struct words *words, const struct pt_player *player, int message)
{
    const struct pt_op *op = player->op;
    const char *group = player->venue->members->name;
    if (op->kind == PT_OP_JOIN) {
        SAY(words, "rank %d joins the %s group", player->rank, group);
        return;
    }
    SAY(words, "rank %d calls ", player->rank);
    if (op->kind != PT_OP_EXCHANGE)
        SAY(words, "%s of %lld %s", op->name, (long long)op->work, pt_dtype_name(op->type));
    for (int i = 0, listed = 0; i < op->number && listed < MESSAGES_LISTED; i++) {
        if (message >= 0 ? i != message : player->matched[i])
            continue;
        SAY(words, "%s", listed++ ? " and " : "");
        say_message(words, player, i);
    }
    SAY(words, " in the %s group", group);
    say_place(words, player);
}

/* The group of that name which a rank joined, or NULL. */
static const struct pt_members *joined(const struct pt_script *script, const char *name)
{
    for (int i = 0; i < script->join_count; i++)
        if (strcmp(script->joins[i].members->name, name) == 0)
            return script->joins[i].members;
    return NULL;
}

int pt_fault_membership(const struct pt_playback *playback, const struct pt_members *members,
                        struct pt_error *error)
{
    const struct pt_script *scripts = playback->replay->recording->scripts;
    int present = -1, absent = -1;
    for (int i = members->size - 1; i >= 0; i--)
        *(joined(&scripts[members->ranks[i]], members->name) == members ? &present : &absent) =
            members->ranks[i];
    struct words words = {""};
    SAY(&words, "rank %d joins ", present);
    say_members(&words, members);
    if (absent < 0) {
        SAY(&words, ", which lists a rank twice");
    } else if (joined(&scripts[absent], members->name)) {
        SAY(&words, ", but rank %d joins ", absent);
        say_members(&words, joined(&scripts[absent], members->name));
    } else {
        SAY(&words, ", but rank %d never does", absent);
    }
    return pt_fail(error, "groups do not match: %s" ADVICE, words.text);
}

int pt_fault_message(const struct pt_player *a, int of_a, const struct pt_player *b, int of_b,
                     struct pt_error *error)
{
    struct words words = {""};
    say_call(&words, a, of_a);
    SAY(&words, ", but ");
    say_call(&words, b, of_b);
    return pt_fail(error, "calls do not match: %s" ADVICE, words.text);
}

int pt_fault_collective(const struct pt_player *a, const struct pt_player *b,
                        struct pt_error *error)
{
    return pt_fault_message(a, -1, b, -1, error);
}

/* A rank that this one waits for. A finished rank is its own answer. */
static const struct pt_player *awaited(const struct pt_playback *playback,
                                       const struct pt_player *player)
{
    if (player->state == PT_EXCHANGING)
        return pt_member(playback, player->venue, pt_exchange_awaited(player));
    for (int i = 0; player->state == PT_COLLECTING && i < player->venue->members->size; i++) {
        const struct pt_player *member = pt_member(playback, player->venue, i);
        if (member->state != PT_COLLECTING || member->venue != player->venue)
            return member;
    }
    return player;
}

int pt_fault_deadlock(const struct pt_playback *playback, const struct pt_player *stuck,
                      struct pt_error *error)
{
    /* Most ranks only wait for the culprits: a cycle, or a rank whose peer has finished. */
    for (int i = 0; i < playback->replay->recording->world; i++)
        if (awaited(playback, stuck)->state != PT_FINISHED)
            stuck = awaited(playback, stuck);
    struct words words = {""};
    const struct pt_player *player = stuck;
    int length = 0;
    do {
        const struct pt_player *next = awaited(playback, player);
        if (++length <= WAITERS_LISTED) {
            SAY(&words, "%s", length > 1 ? "; " : "");
            say_call(&words, player, -1);
            SAY(&words, " and waits for rank %d%s", next->rank,
                next->state == PT_FINISHED ? ", which has finished" : "");
        }
        player = next;
    } while (player != stuck && player->state != PT_FINISHED);
    if (length > WAITERS_LISTED)
        SAY(&words, "; and so on round %d ranks", length);
    return pt_fail(error, "deadlock: %s" ADVICE, words.text);
}
