#include "launcher/doctor/slurm/setup.h"

#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

/* The gravest way in which someone else could replace a file. */
struct exposure {
    enum pt_verdict verdict;
    struct pt_phrase cause, fix;
};

static struct pt_phrase advise(const char *command, const char *path)
{
    struct pt_phrase word = {""};
    FILE *out = fmemopen(word.text, sizeof word.text - 1, "w");
    if (out) {
        pt_put_shell_word(out, path, strlen(path));
        fclose(out);
    }
    return pt_phrase("run `%s %s`", command, word.text);
}

/* Slurm takes a name or a number. */
static bool is_user(const char *name, uid_t uid)
{
    int64_t number;
    if (pt_parse_integer(name, 0, UINT32_MAX, &number))
        return number == uid;
    const struct passwd *user = *name ? getpwnam(name) : NULL;
    return user && user->pw_uid == uid;
}

/* Slurm's own users can run anything as anyone already. */
static bool is_trusted(const struct pt_slurm_conf *conf, uid_t uid)
{
    return !uid || is_user(conf->slurm_user, uid) || is_user(conf->slurmd_user, uid);
}

static struct exposure weigh_one(const struct pt_slurm_conf *conf, const char *path)
{
    struct stat status;
    if (stat(path, &status) || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return (struct exposure){.verdict = PT_SOUND};
    /* In a sticky directory, such as /tmp, only its owner can replace a file. */
    mode_t mode = S_ISDIR(status.st_mode) && status.st_mode & S_ISVTX ? 0 : status.st_mode;
    if (mode & S_IWOTH)
        return (struct exposure){PT_FAULTY, pt_phrase("every user can write to %s", path),
                                 advise("chmod go-w", path)};
    if (!is_trusted(conf, status.st_uid))
        return (struct exposure){PT_DOUBTFUL, pt_phrase("user %u owns %s", status.st_uid, path),
                                 advise("chown root", path)};
    if (mode & S_IWGRP && status.st_gid)
        return (struct exposure){PT_DOUBTFUL,
                                 pt_phrase("group %u can write to %s", status.st_gid, path),
                                 advise("chmod g-w", path)};
    return (struct exposure){.verdict = PT_SOUND};
}

/* `path` is overwritten. */
static void weigh_upwards(const struct pt_slurm_conf *conf, char *path, struct exposure *worst)
{
    for (;; path = dirname(path)) {
        struct exposure one = weigh_one(conf, path);
        if (one.verdict > worst->verdict)
            *worst = one;
        if (!strcmp(path, "/") || !strcmp(path, "//") || !strcmp(path, "."))
            return;
    }
}

/* The file and the directories above it, both as it is named and where links lead. */
static void weigh(const struct pt_slurm_conf *conf, const char *path, struct exposure *worst)
{
    char copy[PATH_MAX];
    if (realpath(path, copy))
        weigh_upwards(conf, copy, worst);
    snprintf(copy, sizeof copy, "%s", path);
    weigh_upwards(conf, copy, worst);
}

static bool may_run(struct pt_check *check, const struct pt_slurm *slurm, const char *program,
                    struct exposure *worst)
{
    weigh(&slurm->conf, slurm->conf_path, worst);
    for (int i = 0; i < slurm->stack.file_count; i++)
        weigh(&slurm->conf, slurm->stack.files[i], worst);
    if (geteuid() || worst->verdict == PT_SOUND)
        return true;
    pt_check_skip(check, "root does not run %s, because %s", program, worst->cause.text);
    return false;
}

bool pt_slurm_may_run_launcher(struct pt_check *check, const struct pt_slurm *slurm)
{
    struct exposure worst = {.verdict = PT_SOUND};
    weigh(&slurm->conf, slurm->site.launcher, &worst);
    return may_run(check, slurm, "the launcher", &worst);
}

bool pt_slurm_may_load_plugins(struct pt_check *check, const struct pt_slurm *slurm)
{
    struct exposure worst = {.verdict = PT_SOUND};
    char path[PATH_MAX];
    for (int i = 0; i < slurm->stack.line_count; i++)
        if (slurm->stack.lines[i].plugin && pt_slurm_locate(slurm, &slurm->stack.lines[i], path))
            weigh(&slurm->conf, path, &worst);
    return may_run(check, slurm, "the plugins", &worst);
}

struct file_audit {
    struct pt_check *check;
    const struct pt_slurm *slurm;
    struct pt_phrase last_cause; /* files in one open directory are one finding */
};

static void audit_file(struct file_audit *audit, const char *path, const char *stake)
{
    struct exposure worst = {.verdict = PT_SOUND};
    weigh(&audit->slurm->conf, path, &worst);
    if (worst.verdict != PT_SOUND && strcmp(worst.cause.text, audit->last_cause.text) != 0) {
        pt_check_flag(audit->check, worst.verdict, PT_SAY("%s, and so %s", worst.cause.text, stake),
                      worst.fix.text);
        audit->last_cause = worst.cause;
    }
    struct stat status;
    if (!stat(path, &status) && !(status.st_mode & S_IROTH))
        pt_check_flag(audit->check, PT_DOUBTFUL,
                      PT_SAY("not every user can read %s, as srun and the tasks must", path),
                      advise("chmod a+rX", path).text);
}

static void audit_plugin(struct file_audit *audit, const char *name)
{
    const struct pt_plugstack_line *line = pt_plugstack_find(&audit->slurm->stack, name, NULL);
    char path[PATH_MAX];
    if (line && pt_slurm_locate(audit->slurm, line, path))
        audit_file(audit, path, "can run code as root");
}

void pt_check_permissions(struct pt_check *check)
{
    const struct pt_slurm *slurm = pt_slurm_with_plugin(check);
    if (!slurm)
        return;
    struct file_audit audit = {.check = check, .slurm = slurm};
    audit_file(&audit, slurm->conf_path, "can run code as root");
    for (int i = 0; i < slurm->stack.file_count; i++)
        audit_file(&audit, slurm->stack.files[i], "can run code as root");
    audit_plugin(&audit, PT_PLUGIN_FILE);
    audit_plugin(&audit, PT_APPLY_FILE);
    if (!*slurm->wrong_arguments.message)
        audit_file(&audit, slurm->site.launcher, "can run code in other users' jobs");
    pt_check_pass(check, "only root or Slurm's user can change the plugin, the launcher and their "
                         "configuration");
}
