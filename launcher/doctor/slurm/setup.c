#include "launcher/doctor/slurm/setup.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/text.h"
#include "launcher/process.h"

/* slurmd gives its health check next to no PATH. */
#define MORE_DIRECTORIES "/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin"

/* Slurm's default is compiled in: PREFIX/etc, unless a package chose /etc/slurm. */
static bool find_conf(const char *root, struct pt_slurm *slurm)
{
    const char *named = getenv("SLURM_CONF");
    if (named) {
        pt_append(slurm->conf_path, PATH_MAX, "%s", named);
        return true;
    }
    char program[PATH_MAX];
    const char *prefix = realpath(slurm->srun, program) ? dirname(dirname(program)) : "/usr/local";
    const struct pt_phrase places[] = {
        pt_phrase("%s%s/etc/slurm.conf", root, prefix), pt_phrase("%s/etc/slurm/slurm.conf", root),
        pt_phrase("%s/run/slurm/conf/slurm.conf", root), /* a configless slurmd's copy */
    };
    for (int i = 0; i < PT_COUNT(places) && !*slurm->conf_path; i++)
        if (pt_path_exists(places[i].text))
            memcpy(slurm->conf_path, places[i].text, PATH_MAX);
    return *slurm->conf_path;
}

static int read_files(struct pt_slurm *slurm, struct pt_error *error)
{
    if (!pt_path_exists(slurm->conf_path))
        return pt_refuse(error, "SLURM_CONF names '%s', which is not there; correct it or unset it",
                         slurm->conf_path);
    if (setenv("SLURM_CONF", slurm->conf_path, 1))
        return pt_out_of_memory(error);
    if (pt_slurm_conf_read(slurm->conf_path, &slurm->conf, error))
        return -1;
    return pt_plugstack_read(slurm->conf.plugstack, &slurm->stack, error);
}

const struct pt_slurm *pt_slurm_read(const struct pt_check *check, struct pt_error *error)
{
    static struct pt_slurm slurm;
    if (!pt_find_program("srun", MORE_DIRECTORIES, slurm.srun))
        slurm.srun[0] = '\0';
    if (!pt_find_program("slurmd", MORE_DIRECTORIES, slurm.slurmd))
        slurm.slurmd[0] = '\0';
    error->message[0] = '\0';
    if (!find_conf(check->root, &slurm) || read_files(&slurm, error))
        return NULL;

    slurm.ours = pt_plugstack_find(&slurm.stack, PT_PLUGIN_FILE, NULL);
    struct pt_error wrong;
    if (slurm.ours &&
        pt_site_parse(slurm.ours->argument_count, slurm.ours->arguments, &slurm.site, &wrong))
        slurm.wrong_arguments = wrong;
    return &slurm;
}

const struct pt_slurm *pt_slurm_with_plugin(struct pt_check *check)
{
    struct pt_error error;
    const struct pt_slurm *slurm = pt_slurm_read(check, &error);
    if (slurm && slurm->ours)
        return slurm;
    pt_check_skip(check, "%s",
                  slurm            ? "the plugin is not enabled"
                  : *error.message ? "Slurm's files cannot be read"
                                   : "no slurm.conf");
    return NULL;
}

/* The dynamic linker tells, as it does for ldd: "libslurmfull.so => PATH (0x...)". */
bool pt_slurm_library(const struct pt_slurm *slurm, char path[PATH_MAX])
{
    char listing[16384];
    if (setenv("LD_TRACE_LOADED_OBJECTS", "1", 1))
        return false;
    pt_check_run(*slurm->srun ? slurm->srun : slurm->slurmd, "-V", listing, sizeof listing);
    unsetenv("LD_TRACE_LOADED_OBJECTS");
    const char *line = strstr(listing, "libslurmfull");
    const char *start = line ? line + strcspn(line, "/\n") : "";
    snprintf(path, PATH_MAX, "%.*s", (int)strcspn(start, " \n"), start);
    return *path;
}

bool pt_slurm_locate(const struct pt_slurm *slurm, const struct pt_plugstack_line *line,
                     char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s", line->plugin);
    if (*path == '/')
        return pt_path_exists(path);

    char library[PATH_MAX];
    const char *directories = slurm->conf.plugin_directories;
    if (!*directories && pt_slurm_library(slurm, library))
        directories = dirname(library);
    while (*directories) {
        int length = (int)strcspn(directories, ":");
        if (snprintf(path, PATH_MAX, "%.*s/%s", length, directories, line->plugin) < PATH_MAX &&
            pt_path_exists(path))
            return true;
        directories += length + (directories[length] == ':');
    }
    return false;
}
