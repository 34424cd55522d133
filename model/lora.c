#include "model/lora.h"

#include <string.h>

#include "common/text.h"
#include "model/hf_names.h"

static uint32_t bit_of(const char *name)
{
    int linear = pt_linear_number(name);
    return linear < 0 ? 0 : 1U << linear;
}

/* A tied head is the embedding, which has no adapter. */
static uint32_t present_linears(const struct pt_model *model)
{
    uint32_t present = 0;
    for (int i = 0; i < pt_model_distinct_units(model); i++) {
        struct pt_unit_spec unit = pt_model_distinct_unit(model, i);
        struct pt_parameter_spec slots[PT_UNIT_SLOTS];
        pt_unit_declare(model, &unit, slots);
        for (const struct pt_parameter_spec *slot = slots; slot < slots + PT_UNIT_SLOTS; slot++)
            present |= slot->rows ? bit_of(slot->name) : 0;
    }
    return present;
}

/* Those that are one matrix in transformers with the one before them. */
static uint32_t joined_linears(const struct pt_model *model, uint32_t present)
{
    uint32_t joined = 0;
    for (int i = 1; i < PT_LINEARS; i++)
        if ((present >> (i - 1) & 3) == 3 && !strcmp(pt_hf_module(model, pt_linears[i], true),
                                                     pt_hf_module(model, pt_linears[i - 1], true)))
            joined |= 1U << i;
    return joined;
}

static const char *last_part(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot ? dot + 1 : path;
}

/* An expert's number, *, need not be in the name. */
static bool is_named(const char *path, const char *name)
{
    char dotted[PT_TENSOR_NAME_SIZE] = ".", suffix[PT_TENSOR_NAME_SIZE] = "";
    const char *star = strstr(path, "*.");
    pt_append(dotted, sizeof dotted, "%.*s%s", star ? (int)(star - path) : 0, path,
              star ? star + 2 : path);
    pt_append(suffix, sizeof suffix, ".%s", name);
    return pt_ends_with(dotted, suffix);
}

static int refuse_name(const struct pt_model *model, uint32_t present, const char *name,
                       struct pt_error *error)
{
    char known[512] = "";
    for (int i = 0; i < PT_LINEARS; i++) {
        char item[PT_TENSOR_NAME_SIZE] = "";
        pt_append(item, sizeof item, " %s,", last_part(pt_hf_module(model, pt_linears[i], false)));
        if (present >> i & 1 && !strstr(known, item))
            pt_append(known, sizeof known, "%s", item);
    }
    return pt_refuse(error, "this %s model has no linear layer \"%s\"%s; use%s or all-linear",
                     pt_model_type(model), name,
                     model->tied && !strcmp(name, "lm_head") ? " apart from its embedding" : "",
                     known);
}

int pt_lora_find_targets(const struct pt_model *model, const char *names, uint32_t *targets,
                         struct pt_error *error)
{
    uint32_t present = present_linears(model), joined = joined_linears(model, present);
    *targets = 0;
    do {
        char name[PT_TENSOR_NAME_SIZE / 2] = "";
        names += strspn(names, ", ");
        pt_append(name, sizeof name, "%.*s", (int)strcspn(names, ", "), names);
        names += strcspn(names, ", ");
        uint32_t found = strcmp(name, "all-linear") ? 0 : ~bit_of("head");
        for (int i = 0; i < PT_LINEARS; i++)
            if (is_named(pt_hf_module(model, pt_linears[i], false), name) ||
                is_named(pt_hf_module(model, pt_linears[i], true), name))
                found |= 1U << i;
        if (!(found & present))
            return refuse_name(model, present, name, error);
        *targets |= found & present;
    } while (names[strspn(names, ", ")]);
    *targets |= (*targets & joined) >> 1 | (*targets << 1 & joined);
    return 0;
}

int pt_model_adapt(struct pt_model *model, struct pt_lora lora, struct pt_error *error)
{
    model->lora = (struct pt_lora){0};
    if (!lora.rank)
        return 0;
    if (!lora.targets && pt_lora_find_targets(model, "all-linear", &lora.targets, error))
        return -1;
    lora.alpha = lora.alpha > 0 ? lora.alpha : 2.0 * lora.rank;
    lora.joined = joined_linears(model, present_linears(model));
    model->lora = lora;
    return 0;
}

/* GPT-2 has two c_proj, and PEFT would take a bare gate_proj for the experts' too. */
const char *pt_lora_module_name(const struct pt_model *model, int linear)
{
    const char *path = pt_hf_module(model, pt_linears[linear], true), *layer = strstr(path, "#.");
    if (!(model->lora.targets >> linear & 1) || model->lora.joined >> linear & 1 ||
        strstr(path, ".experts."))
        return "";
    return layer && (pt_model_experts(model) || model->learned_positions) ? layer + 2
                                                                          : last_part(path);
}
