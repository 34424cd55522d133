#include "planner/search/budget.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"

#define MAX_TOKENS 1e18
#define MAX_PRICE 1e6

enum {
    WORD_SIZE = 96,
    CHECKPOINT_BYTES = 12, /* a parameter's fp32 weight, and Adam's two moments */
};

/* Copies `length` bytes, less those in `dropped`. False if they do not fit. */
static bool copy_without(char word[WORD_SIZE], const char *text, size_t length, const char *dropped)
{
    size_t used = 0;
    for (size_t i = 0; i < length && used < WORD_SIZE - 1; i++)
        if (!strchr(dropped, text[i]))
            word[used++] = text[i];
    word[used] = '\0';
    return length < WORD_SIZE;
}

int pt_budget_read_tokens(struct pt_budget *budget, const char *text, struct pt_error *error)
{
    static const char letters[] = "kmbgt";
    static const double units[] = {1e3, 1e6, 1e9, 1e9, 1e12};
    char word[WORD_SIZE];
    bool whole = copy_without(word, text, strlen(text), " _");
    char *last = word + strlen(word) - (*word != '\0');
    const char *letter = *last ? strchr(letters, tolower((unsigned char)*last)) : NULL;
    double unit = letter ? units[letter - letters] : 1, count;
    if (letter)
        *last = '\0';
    if (!whole || !pt_parse_real(word, &count) || count * unit < 1 || count * unit > MAX_TOKENS)
        return pt_refuse(
            error, "--tokens %s is no count from 1 to 1e18; write, say, 300B, 1.4T or 1e12", text);
    budget->tokens = round(count * unit);
    return 0;
}

static int add_price(struct pt_budget *budget, const char *name, double dollars,
                     const struct pt_device_kinds *kinds, struct pt_error *error)
{
    const struct pt_device_kind *device = pt_device_kind_find(kinds, name, error);
    if (!device)
        return -1;
    if (pt_budget_price(budget, device, 0) > 0)
        return pt_refuse(error, "--price names %s twice; keep one", device->name);
    if (budget->price_count == PT_MAX_PRICES)
        return pt_refuse(error, "--price names over %d devices; name fewer", PT_MAX_PRICES);
    budget->prices[budget->price_count++] = (struct pt_price){device, dollars};
    return 0;
}

int pt_budget_read_prices(struct pt_budget *budget, const char *text,
                          const struct pt_device_kinds *kinds, struct pt_error *error)
{
    for (const char *item = text;; item++) {
        char word[WORD_SIZE];
        size_t length = strcspn(item, ",");
        bool whole = copy_without(word, item, length, " $");
        char *equals = strchr(word, '=');
        double dollars;
        /* A bare price comes first or not at all, lest a decimal comma pass for a second one. */
        if (!whole || !pt_parse_real(equals ? equals + 1 : word, &dollars) || dollars <= 0 ||
            dollars > MAX_PRICE || (!equals && item != text))
            return pt_refuse(error,
                             "--price %s is no price in dollars a GPU-hour; write, say, 2.50, or "
                             "h100=2.50,a100=1.20",
                             text);
        if (equals) {
            *equals = '\0';
            if (add_price(budget, word, dollars, kinds, error))
                return -1;
        } else {
            budget->price = dollars;
        }
        item += length;
        if (!*item)
            return 0;
    }
}

double pt_budget_price(const struct pt_budget *budget, const struct pt_device_kind *device,
                       double otherwise)
{
    for (int i = 0; i < budget->price_count; i++)
        if (!strcmp(budget->prices[i].device->name, device->name))
            return budget->prices[i].dollars;
    return otherwise;
}

double pt_budget_mean_price(const struct pt_budget *budget, const struct pt_planner *planner,
                            double otherwise)
{
    double dollars = 0, ranks = 0;
    for (int kind = 0; kind < planner->kinds.count; kind++) {
        double price = pt_budget_price(budget, &planner->fleets[kind].device, otherwise);
        if (price == 0)
            return 0;
        dollars += price * planner->kinds.kinds[kind].ranks;
        ranks += planner->kinds.kinds[kind].ranks;
    }
    return dollars / ranks;
}

struct pt_bill pt_bill_of(const struct pt_candidate *layout, double tokens, double price)
{
    double step_tokens = (double)layout->spec.seq * layout->spec.batch;
    double step_hours = layout->prediction.step_seconds / 3600, gpus = layout->spec.world;
    double steps = ceil(tokens / step_tokens);
    return (struct pt_bill){
        .steps = steps,
        .days = steps * step_hours / 24,
        .gpu_hours = steps * step_hours * gpus,
        .dollars = steps * step_hours * gpus * price,
        .price = price,
        .dollars_per_billion_tokens = 1e9 / step_tokens * step_hours * gpus * price,
    };
}

struct pt_storage pt_storage_of(const struct pt_model *model, const struct pt_candidate *layout)
{
    double checkpoint = CHECKPOINT_BYTES * pt_cost_parameters(model);
    double interval = 60.0 * PT_CHECKPOINT_MINUTES;
    return (struct pt_storage){
        .data_rate = layout->prediction.tokens_per_second * (model->vocabulary > 1 << 16 ? 4 : 2),
        .checkpoint = checkpoint,
        .background_rate = checkpoint / interval,
        .blocking_rate = checkpoint / (0.01 * interval),
    };
}
