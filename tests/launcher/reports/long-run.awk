# Made-up metrics, for testing and timing `pentad report`: awk -v steps=N -v world=N -f long-run.awk
# It has a loss spike with skipped steps, a restart, a slow rank and a spell of slow storage.

function between(step, from, to) {
    return step > from * steps && step <= to * steps
}

function job(    node) {
    printf ", \"job\": {\"world\": %d, \"layout\": \"dp=%d,tp=4\", \"device\": \"made-up GPU\", ", \
        world, world / 4
    printf "\"nodes\": ["
    for (node = 0; node < world / 4; node++)
        printf "%s{\"name\": \"n%d\", \"ranks\": 4}", node ? ", " : "", node + 1
    printf "]}"
}

function array(name, usual, odd,    rank) {
    printf ", \"%s\": [", name
    for (rank = 0; rank < world; rank++)
        printf "%s%d", rank ? ", " : "", rank == culprit ? odd : usual + (rank % 3 == 0)
    printf "]"
}

function diagnose(step, cause, from, lost, text) {
    printf ", \"diagnosis\": {\"cause\": \"%s\", \"rank\": %d, \"lost\": %s", cause, culprit, lost
    printf "%s}", between(step - 1, from, 1) ? "" : ", \"text\": \"" text "\""
}

function line(step, begins,    slow, starved, skipped, loss, dp, data, saving, seconds) {
    slow = between(step, 0.6, 0.7)
    starved = between(step, 0.82, 0.86)
    skipped = step == int(0.3 * steps)
    loss = 2 + 9 / (1 + 90 * step / steps) ^ 0.8 + 2 * between(step, 0.3, 0.303)
    dp = 0.1 + 0.02 * rand() + 0.4 * slow
    data = starved * (0.2 + 0.3 * rand())
    saving = step % int(steps / 10) == 1 ? 0.6 : 0
    seconds = 1.2 + dp + data + saving
    printf "{\"format\": 1, \"step\": %d, \"loss\": %s, \"grad_norm\": %s, \"lr\": %.6g", step, \
        skipped ? "null" : loss + 0.2 * rand(), skipped ? "null, \"skipped\": true" : \
        (loss + rand()) / 8, 3e-4 * (step < steps / 20 ? 20 * step / steps : 1.05 - step / steps)
    if (step % int(steps / 25) == 0)
        printf ", \"eval_loss\": %.6g", loss + 0.25
    printf ", \"tokens_per_second\": %.6g, \"mfu\": %.6g, \"seconds\": %.6g", \
        8192 * world / seconds, 0.56 / seconds, seconds
    printf ", \"time\": {\"compute\": 1, \"tp\": 0.12, \"cp\": 0, \"dp\": %.6g, \"pp\": 0, ", dp
    printf "\"ep\": 0.06, \"bubble\": 0, \"sync\": 0.01, \"data\": %.6g, \"checkpoint\": %g, ", \
        data, saving
    printf "\"evaluation\": 0, \"other\": 0.01}, "
    printf "\"memory_gib\": {\"planned\": 61.2, \"host\": 9.1, \"free\": 15.5}, "
    printf "\"expert_load\": {\"expert\": %.4g, \"rank\": %.4g, \"rounds\": 1}", \
        loss / 3 + 0.6 + 0.2 * rand(), 1 + loss / 20
    if (begins)
        job()
    if (step % every == 0) {
        printf ", \"ranks\": {\"steps\": %d", every
        array("compute", 100 / seconds, (slow ? 140 : 100) / seconds)
        array("data", 100 * data / seconds, 100 * data / seconds)
        array("versus_peers", 100, slow ? 140 : 100)
        printf "}"
    }
    if (slow)
        diagnose(step, "slow_rank", 0.6, 0.23, "rank " culprit " is 40% slower than its peers")
    if (starved)
        diagnose(step, "storage", 0.82, 0.21, "waiting on storage")
    print "}"
}

BEGIN {
    culprit = world * 3 / 4 + 1
    every = int((world + 31) / 32)
    for (i = 1; i <= 0.45 * steps; i++)
        line(i, i == 1)
    for (i = first = int(0.4 * steps) + 1; i <= steps; i++)
        line(i, i == first)
}
