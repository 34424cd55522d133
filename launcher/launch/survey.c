#include "launcher/launch/survey.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/handoff.h"
#include "common/text.h"
#include "launcher/process.h"
#include "planner/cost/gpu_types.h"
#include "topology/fabric/fabric.h"

static const char *either(const char *variable, const char *otherwise)
{
    const char *value = getenv(variable);
    return value ? value : getenv(otherwise);
}

/* The ranks of an mpirun inside a task are not the tasks that Slurm gave the GPUs to. */
static const char *gpus_on_node(void)
{
    return getenv("OMPI_COMM_WORLD_SIZE") ? NULL : getenv("SLURM_GPUS_ON_NODE");
}

/* HIP's list picks from ROCr's. Within Slurm, it can only be left over from the user's shell. */
static const char *amd_list(char text[PT_DEVICE_LIST_SIZE])
{
    const char *rocr = getenv("ROCR_VISIBLE_DEVICES");
    const char *hip = either("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES");
    if (getenv("SLURM_JOB_ID"))
        return either("ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES");
    if (!hip)
        hip = getenv("GPU_DEVICE_ORDINAL");
    if (rocr && hip)
        return pt_devices_pick(rocr, hip, text);
    return rocr ? rocr : hip;
}

/* Without a list a task has every GPU, unless it is in a Slurm job that gave it none. */
static const char *visible_gpus(enum pt_vendor vendor, char text[PT_DEVICE_LIST_SIZE])
{
    const char *visible =
        vendor == PT_AMD ? amd_list(text) : either("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES");
    if (!visible)
        return getenv("SLURM_JOB_ID") && !gpus_on_node() ? "" : PT_ALL_GPUS;
    return !strcmp(visible, "NoDevFiles") || !strcmp(visible, "-1") ? "" : visible;
}

/* What a task finds out about its own GPUs, from Slurm and from their driver. */
static void survey_gpus(struct pt_survey *own)
{
    struct pt_record *record = &own->record;
    struct pt_usable usable = {0};
    /* Starting a driver takes time, which a step on CPUs is spared. */
    if (*visible_gpus(PT_NVIDIA, own->visible))
        pt_nvml_usable(&usable);
    if (!usable.count)
        pt_kfd_usable("", &usable);
    own->usable[0] = '\0';
    for (int i = 0; i < usable.count; i++)
        pt_append(own->usable, sizeof own->usable, "%s%s,%s", i ? "," : "", usable.gpus[i].pci,
                  usable.gpus[i].uuid);

    record->fields[PT_FIELD_VISIBLE] = visible_gpus(usable.vendor, own->visible);
    record->fields[PT_FIELD_USABLE] = own->usable;
    record->fields[PT_FIELD_STEP_GPUS] = getenv("SLURM_STEP_GPUS");
    record->fields[PT_FIELD_GPUS_ON_NODE] = gpus_on_node();
    record->fields[PT_FIELD_ASKED] = getenv(PT_ASKED_VARIABLE);
}

static bool depends_on_partition(const struct pt_request *request,
                                 const struct pt_exchange *exchange)
{
    return exchange->local_tasks < exchange->tasks && pt_job_topology_matters(request);
}

/* Task 0 may come to overrule this. */
static int locate(const struct pt_request *request, const struct pt_exchange *exchange,
                  struct pt_host *host, struct pt_error *error)
{
    const char *fabric_file = request->fabric;
    if (!fabric_file) {
        pt_path_from_slurm(getenv("SLURM_TOPOLOGY_ADDR"), getenv("SLURM_TOPOLOGY_ADDR_PATTERN"),
                           host->name, &host->path);
        return 0;
    }
    if (depends_on_partition(request, exchange))
        return 0;
    struct pt_fabric *fabric;
    if (pt_fabric_read(fabric_file, &fabric, error))
        return -1;
    pt_fabric_locate(fabric, host->name, &host->path);
    pt_fabric_free(fabric);
    return 0;
}

/* Only `auto` needs a site's table, and then only on task 0, which refuses a bad one. */
static int rate_gpus(struct pt_node *node, struct pt_error *error)
{
    struct pt_device_types kinds;
    if (pt_device_types_read(NULL, &kinds, error) && pt_device_types_read("", &kinds, error))
        return -1;
    pt_device_types_rate(&kinds, node);
    pt_device_types_free(&kinds);
    return 0;
}

static int survey_node(const struct pt_request *request, const struct pt_exchange *exchange,
                       const struct pt_record *own, struct pt_node_survey *survey,
                       struct pt_error *error)
{
    struct pt_record *record = &survey->summary.record;
    if (pt_endpoint_choose(request->interface, exchange->local_tasks == exchange->tasks,
                           request->ports, &survey->endpoint, error))
        return pt_request_blame(request, request->ports.first ? "ports" : request->interface,
                                error);
    record->fields[PT_FIELD_ADDRESS] = survey->endpoint.address;
    record->fields[PT_FIELD_PORT] = survey->endpoint.port;

    char what[PATH_MAX];
    struct pt_host *host = &survey->host;
    struct pt_node *node = &survey->node;
    if (request->node)
        pt_expand_node_description(request->node, host->name, what);
    if (locate(request, exchange, host, error))
        return pt_request_blame(request, request->fabric, error);
    if (pt_node_read_here(request->node ? what : NULL, node, error))
        return pt_request_blame(request, request->node, error);
    if (request->node && *own->fields[PT_FIELD_USABLE])
        pt_node_take_addresses(node);

    if (request->node &&
        (!strcmp(what, PT_SANDBOX_PRESET) || node->cpu_count != sysconf(_SC_NPROCESSORS_CONF)))
        record->fields[PT_FIELD_PRETEND] = "1";
    return node->gpu_count ? rate_gpus(node, error) : 0;
}

static int survey_step(const struct pt_request *request, const struct pt_exchange *exchange,
                       struct pt_node_survey *survey, struct pt_error *error)
{
    const char **fields = survey->summary.record.fields;
    if (pt_secret_make(survey->secret, error))
        return -1;
    fields[PT_FIELD_SECRET] = survey->secret;

    if (depends_on_partition(request, exchange) &&
        pt_job_topology_learn(request, &survey->topology, error))
        return -1;
    fields[PT_FIELD_PATHS] = survey->topology.paths;
    fields[PT_FIELD_NO_PATHS] = survey->topology.unknown.message;

    if (!request->model)
        return 0;
    if (pt_model_read(request->model, &survey->model, error))
        return -1;
    struct pt_model_sizes sizes = pt_model_sizes_of(&survey->model);
    fields[PT_FIELD_SIZES] = pt_model_sizes_format(&sizes, survey->sizes);
    /* Links stay as they are: in a Hugging Face cache they lead away from the weights. */
    if (request->model[0] != '/' && !getcwd(survey->model_path, PATH_MAX))
        return pt_fail(error, "cannot tell the current directory: %s; give the model's full path",
                       strerror(errno));
    pt_append(survey->model_path, PATH_MAX, "%s%s", survey->model_path[0] ? "/" : "",
              request->model);
    fields[PT_FIELD_MODEL] = survey->model_path;
    return 0;
}

void pt_survey_task(const struct pt_request *request, struct pt_survey *survey)
{
    const char **fields = survey->record.fields;
    struct pt_cpuset cpus;
    pt_get_affinity(&cpus);
    fields[PT_FIELD_LAYOUT] = pt_spec_format(&request->spec, survey->layout);
    fields[PT_FIELD_CPUS] = pt_cpuset_format(&cpus, survey->cpus, sizeof survey->cpus);
    survey_gpus(survey);
}

int pt_survey_node(const struct pt_request *request, const struct pt_exchange *exchange,
                   const struct pt_record *own, struct pt_node_survey *survey,
                   struct pt_error *error)
{
    survey->host = (struct pt_host){.node = &survey->node, .tasks = exchange->local_tasks};
    pt_node_name(survey->host.name);
    if (exchange->task == 0 && survey_step(request, exchange, survey, error))
        return -1;
    if (!survey_node(request, exchange, own, survey, error))
        return 0;
    if (exchange->local_tasks < exchange->tasks)
        pt_error_prefix(error, "%s", survey->host.name);
    return -1;
}

void pt_node_survey_free(struct pt_node_survey *survey)
{
    pt_node_free(&survey->node);
    free(survey->topology.paths);
}
