#include "launcher/launch/survey.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/text.h"
#include "launcher/launch/node_name.h"
#include "planner/cost/device.h"
#include "topology/fabric/fabric.h"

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
    struct pt_device_kinds kinds;
    if (pt_device_kinds_read(NULL, &kinds, error) && pt_device_kinds_read("", &kinds, error))
        return -1;
    pt_device_kinds_rate(&kinds, node);
    pt_device_kinds_free(&kinds);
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
    pt_own_gpus_survey(&survey->gpus, &survey->record);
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
