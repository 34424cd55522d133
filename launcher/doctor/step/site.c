#include "launcher/doctor/step/site.h"

#include <string.h>

#include "common/arithmetic.h"
#include "common/subprocess.h"
#include "launcher/doctor/slurm/setup.h"
#include "launcher/launch/run.h"

/* Each ends in a NUL. In a child, since Slurm's files are often on a server. */
static int write_settings(const void *unused)
{
    (void)unused;
    struct pt_error error;
    const struct pt_slurm *slurm = pt_slurm_read(&(struct pt_exam){.root = ""}, &error);
    if (!slurm || !slurm->ours || slurm->wrong_arguments.message[0])
        return PT_FAILED;
    const struct pt_site *site = &slurm->site;
    const char *const settings[] = {site->node, site->fabric, site->interface, site->ports};
    for (int i = 0; i < PT_COUNT(settings); i++)
        printf("%s%c", settings[i] ? settings[i] : "", '\0');
    return PT_OK;
}

int pt_take_site(struct pt_request *request, int timeout, char **texts, struct pt_error *error)
{
    const char *ports = NULL;
    const char **const settings[] = {&request->node, &request->fabric, &request->interface, &ports};
    pt_take_site_defaults(request, &ports);

    struct pt_subprocess_result result;
    struct pt_subprocess child = {
        .function = write_settings, .stderr_mode = PT_STDERR_TEE, .timeout = timeout};
    int status = pt_subprocess_call(&child, &result, error);
    const char *text = *texts = result.output;
    if (status)
        return -1;
    for (int i = 0; result.exit_status == PT_OK && i < PT_COUNT(settings); i++) {
        if (*text && !*settings[i])
            *settings[i] = text;
        text += strlen(text) + 1;
    }
    return ports ? pt_ports_parse(ports, &request->ports, error) : 0;
}
