/* The checks `plugstack`, `order`, `arguments`, `plugin`, `launcher` and `pmix`. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/text.h"
#include "launcher/doctor/check.h"
#include "launcher/doctor/slurm/setup.h"
#include "launcher/launch/endpoint.h"
#include "launcher/process.h"
#include "topology/fabric/fabric.h"
#include "topology/node/node.h"

/* Whether plugstack.conf enables the plugins: once, as optional, and in the right order. */

static void check_lines_for(struct pt_check *check, const struct pt_plugstack *stack,
                            const char *name)
{
    const struct pt_plugstack_line *first = pt_plugstack_find(stack, name, NULL);
    for (const struct pt_plugstack_line *line = first; line;
         line = pt_plugstack_find(stack, name, line)) {
        if (line != first)
            pt_check_flag(
                check, PT_FAULTY,
                PT_SAY("%s: %s is loaded again, after %s", PT_PLACE(line), name, PT_PLACE(first)),
                "remove one of the two lines");
        if (line->required)
            pt_check_flag(
                check, PT_DOUBTFUL,
                PT_SAY("%s: %s is `required`, so an upgrade of Slurm would stop slurmd and "
                       "every srun",
                       PT_PLACE(line), name),
                "write `optional`; a task whose placement fails is stopped all the same");
    }
}

static void check_mistakes(struct pt_check *check, const struct pt_plugstack *stack)
{
    for (int i = 0; i < stack->line_count; i++) {
        const struct pt_plugstack_line *line = &stack->lines[i];
        if (!line->mistake)
            continue;
        struct pt_error error;
        pt_error_set(&error, PT_BAD_INPUT, "%s: %s", PT_PLACE(line), line->mistake);
        pt_check_flag_error(check, PT_DOUBTFUL, &error, "correct the line");
    }
}

void pt_check_plugstack(struct pt_check *check)
{
    struct pt_error error;
    const struct pt_slurm *slurm = pt_slurm_read(check, &error);
    if (!slurm) {
        if (*error.message)
            pt_check_flag_error(check, PT_FAULTY, &error, "correct the file");
        else
            pt_check_skip(check, "no slurm.conf; if there is one, name it in SLURM_CONF");
        return;
    }
    check_mistakes(check, &slurm->stack);
    check_lines_for(check, &slurm->stack, PT_PLUGIN_FILE);
    check_lines_for(check, &slurm->stack, PT_APPLY_FILE);
    if (slurm->ours)
        pt_check_pass(check, "%s enables the plugin", PT_PLACE(slurm->ours));
    else
        pt_check_flag(check, PT_DOUBTFUL,
                      PT_SAY("%s does not enable the plugin, so srun has no --parallel-layout",
                             slurm->conf.plugstack),
                      "add the line `optional " PT_PKGLIBDIR "/" PT_PLUGIN_FILE "`");
}

static void require_before(struct pt_check *check, enum pt_verdict verdict,
                           const struct pt_plugstack_line *first,
                           const struct pt_plugstack_line *second, const char *consequence)
{
    if (first > second)
        pt_check_flag(check, verdict,
                      PT_SAY("%s (%s) is loaded after %s (%s), so %s", first->plugin,
                             PT_PLACE(first), second->plugin, PT_PLACE(second), consequence),
                      "put them in the order " PT_PLUGIN_FILE ", pyxis, " PT_APPLY_FILE
                      "; included files are read in the order of their names");
}

void pt_check_order(struct pt_check *check)
{
    const struct pt_slurm *slurm = pt_slurm_with_plugin(check);
    if (!slurm)
        return;
    const struct pt_plugstack_line *pyxis =
        pt_plugstack_find(&slurm->stack, "spank_pyxis.so", NULL);
    const struct pt_plugstack_line *apply = pt_plugstack_find(&slurm->stack, PT_APPLY_FILE, NULL);
    if (!pyxis && !apply) {
        pt_check_skip(check, "pyxis is not enabled");
    } else if (!pyxis) {
        require_before(check, PT_DOUBTFUL, slurm->ours, apply, "the latter has nothing to apply");
        pt_check_pass(check, PT_PLUGIN_FILE ", then " PT_APPLY_FILE "; pyxis is not enabled");
    } else {
        require_before(check, PT_FAULTY, slurm->ours, pyxis, "a container hides the launcher");
        if (apply)
            require_before(check, PT_FAULTY, pyxis, apply, "pyxis overwrites RANK");
        else
            pt_check_flag(
                check, PT_FAULTY,
                PT_SAY("pyxis (%s) overwrites RANK, and nothing sets it again", PT_PLACE(pyxis)),
                "add the line `optional " PT_PKGLIBDIR "/" PT_APPLY_FILE "` after it");
        pt_check_pass(check, PT_PLUGIN_FILE ", then pyxis, then " PT_APPLY_FILE);
    }
}

/* The arguments of the plugin's line, and the files that they name. */

static void flag_file(struct pt_check *check, const char *key, struct pt_error *error)
{
    pt_error_prefix(error, "%s=", key);
    pt_check_flag_error(check, PT_FAULTY, error, "correct the file, or remove the argument");
}

static void check_node(struct pt_check *check, const char *pattern)
{
    char name[PT_HOST_NAME_SIZE], what[PATH_MAX];
    pt_node_name(name);
    pt_expand_node_description(pattern, name, what);
    struct pt_node node;
    struct pt_error error;
    if (!pt_node_read(what, &node, &error))
        pt_node_free(&node);
    else if (strstr(pattern, "%n") && !getenv("SLURMD_NODENAME") && !pt_path_exists(what))
        pt_check_skip(check,
                      "node= has no file for '%s'; on a compute node, give Slurm's name for it in "
                      "SLURMD_NODENAME",
                      name);
    else
        flag_file(check, "node", &error);
}

static void check_fabric(struct pt_check *check, const char *source)
{
    struct pt_fabric *fabric;
    struct pt_error error;
    if (pt_fabric_read(source, &fabric, &error)) {
        flag_file(check, "fabric", &error);
        return;
    }
    const char *name = getenv("SLURMD_NODENAME");
    struct pt_path path;
    if (name)
        pt_fabric_locate(fabric, name, &path);
    if (name && !path.depth)
        pt_check_flag(check, PT_DOUBTFUL,
                      PT_SAY("fabric=%s does not list this node, so it is placed blindly", source),
                      "add the node to the file");
    pt_fabric_free(fabric);
}

/* A login node need not be on the compute nodes' network. */
static void check_interface(struct pt_check *check, const char *name)
{
    char address[INET6_ADDRSTRLEN];
    struct pt_error error;
    if (pt_endpoint_address(name, false, address, &error))
        pt_check_flag_error(check, getenv("SLURMD_NODENAME") ? PT_FAULTY : PT_DOUBTFUL, &error,
                            "correct interface=");
}

void pt_check_arguments(struct pt_check *check)
{
    const struct pt_slurm *slurm = pt_slurm_with_plugin(check);
    if (!slurm)
        return;
    if (*slurm->wrong_arguments.message) {
        struct pt_error error = slurm->wrong_arguments;
        pt_error_prefix(&error, "%s", PT_PLACE(slurm->ours));
        pt_check_flag_error(check, PT_FAULTY, &error, "correct the argument, or remove it");
        return;
    }
    char policy[PT_SITE_POLICY_SIZE];
    pt_check_fact(check, "policy", "%s", pt_site_policy(&slurm->site, policy));
    if (slurm->site.overridden)
        pt_check_flag(check, PT_DOUBTFUL,
                      PT_SAY("%s: %s has no effect, since a later argument has the same key",
                             PT_PLACE(slurm->ours), slurm->site.overridden),
                      "remove one of the two");
    if (slurm->site.interface)
        check_interface(check, slurm->site.interface);
    if (slurm->site.node)
        check_node(check, slurm->site.node);
    if (slurm->site.fabric)
        check_fabric(check, slurm->site.fabric);
    pt_check_pass(check, "%s",
                  slurm->ours->argument_count ? "the plugin's arguments are valid"
                                              : "the plugin has no arguments");
}

/* Whether the plugin suits this Slurm and loads, and whether its launcher suits it. */

enum { HELP_SIZE = 1 << 17, RELEASE_SIZE = 32 };

/* A plugin loads into the YY.MM that it was built for. "" is a release that could not be told. */
struct releases {
    char srun[RELEASE_SIZE], slurmd[RELEASE_SIZE];
};

/* From "slurm 24.05.3", or Debian's "slurm-wlm 22.05.8", on the last line. */
static void ask_release(struct pt_check *check, const char *program, char release[RELEASE_SIZE])
{
    char output[4096];
    release[0] = '\0';
    if (!*program || !pt_check_run(program, "-V", output, sizeof output))
        return;
    const char *word = strrchr(output, ' ');
    if (!word || strspn(word + 1, "0123456789.") < strlen("YY.MM"))
        return;
    pt_append(release, RELEASE_SIZE, "%s", word + 1);
    pt_check_fact(check, basename(program), "%s", release);
}

/* A plugin that was linked with -z now needs Slurm's functions before it loads at all. */
static void *load(const struct pt_slurm *slurm, const char *path)
{
    char library[PATH_MAX];
    void *plugin = dlopen(path, RTLD_LAZY);
    if (plugin)
        return plugin;
    if (pt_slurm_library(slurm, library))
        dlopen(library, RTLD_LAZY | RTLD_GLOBAL);
    return dlopen(path, RTLD_LAZY);
}

static void compare(struct pt_check *check, const char *path, unsigned version,
                    const struct releases *releases)
{
    const char *const programs[][2] = {{"srun", releases->srun}, {"slurmd", releases->slurmd}};
    struct pt_phrase built = pt_phrase("%u.%02u", version >> 16 & 0xff, version >> 8 & 0xff);
    for (int i = 0; i < PT_COUNT(programs); i++) {
        const char *release = programs[i][1];
        if (!*release || !strncmp(release, built.text, strlen(built.text)))
            continue;
        pt_check_flag(check, PT_FAULTY,
                      PT_SAY("%s was built for Slurm %s, and %s is %s", path, built.text,
                             programs[i][0], release),
                      "build the plugin again, against this Slurm's headers");
        return;
    }
}

static void inspect(struct pt_check *check, const struct pt_slurm *slurm,
                    const struct pt_plugstack_line *line, const struct releases *releases)
{
    char path[PATH_MAX];
    if (!pt_slurm_locate(slurm, line, path)) {
        /* Slurm's default directory cannot always be told, and then srun has the last word. */
        bool absolute = *line->plugin == '/';
        if (absolute || *slurm->conf.plugin_directories || pt_slurm_library(slurm, path))
            pt_check_flag(check, PT_FAULTY,
                          PT_SAY("%s: there is no %s%s", PT_PLACE(line), line->plugin,
                                 absolute ? "" : " in Slurm's PluginDir"),
                          "install the plugin on this node, and give its full path");
        return;
    }
    void *plugin = load(slurm, path);
    const char *cause = plugin ? "it is no plugin for Slurm" : dlerror();
    const unsigned *version = plugin ? dlsym(plugin, "plugin_version") : NULL;
    if (version)
        compare(check, path, *version, releases);
    else if (!strstr(cause, "undefined symbol: spank_"))
        pt_check_flag(check, PT_FAULTY, PT_SAY("%s does not load: %s", path, cause),
                      "install the plugin again, built for this system");
}

static void try_in_srun(struct pt_check *check, const struct pt_slurm *slurm, const char *release)
{
    static char help[HELP_SIZE];
    bool answered = pt_check_run(slurm->srun, "--help", help, sizeof help);
    if (!answered)
        pt_check_flag(check, PT_FAULTY,
                      PT_SAY("`srun --help` fails: %.*s", (int)strcspn(help, "\n"), help),
                      "run it to see all that it says, and mend what it names");
    else if (!strstr(help, "--parallel-layout="))
        pt_check_flag(check, PT_FAULTY, "`srun --help` does not list --parallel-layout",
                      "to have srun say why, try a copy of plugstack.conf that says `required`");
    else
        pt_check_pass(check, "srun %s loads it, and lists --parallel-layout", release);
}

void pt_check_plugin(struct pt_check *check)
{
    const struct pt_slurm *slurm = pt_slurm_with_plugin(check);
    if (!slurm || !pt_slurm_may_load_plugins(check, slurm))
        return;
    struct releases releases;
    ask_release(check, slurm->srun, releases.srun);
    ask_release(check, slurm->slurmd, releases.slurmd);

    const struct pt_plugstack_line *apply = pt_plugstack_find(&slurm->stack, PT_APPLY_FILE, NULL);
    inspect(check, slurm, slurm->ours, &releases);
    if (apply)
        inspect(check, slurm, apply, &releases);
    if (!*slurm->srun)
        pt_check_skip(check, "there is no srun on PATH to load the plugin");
    else if (!check->flagged)
        try_in_srun(check, slurm, releases.srun);
}

void pt_check_launcher(struct pt_check *check)
{
    const struct pt_slurm *slurm = pt_slurm_with_plugin(check);
    if (!slurm)
        return;
    if (*slurm->wrong_arguments.message) {
        pt_check_skip(check, "the plugin's arguments are wrong");
        return;
    }
    const char *launcher = slurm->site.launcher;
    char output[256];
    if (!pt_slurm_may_run_launcher(check, slurm))
        return;
    bool answered = pt_check_run(launcher, "--version", output, sizeof output);
    output[strcspn(output, "\n")] = '\0';
    if (!answered || strncmp(output, PACKAGE_NAME " ", strlen(PACKAGE_NAME " ")) != 0)
        pt_check_flag(check, PT_FAULTY,
                      PT_SAY("`%s --version` %s: %s", launcher,
                             answered ? "is not pentad's" : "fails",
                             *output ? output : "no output"),
                      "install pentad on this node, or give its path in launcher=");
    else if (strcmp(output, PACKAGE_STRING) != 0)
        pt_check_flag(check, PT_DOUBTFUL,
                      PT_SAY("%s is %s, and this is " PACKAGE_STRING, launcher, output),
                      "install one release of the plugin and the launcher on all nodes");
    else
        pt_check_pass(check, "%s is %s", launcher, output);
}

/* Whether pentad and Slurm both have PMIx, and whether the site's exchange= needs them to. */

#ifdef HAVE_PMIX
static const bool in_pentad = true;
#else
static const bool in_pentad = false;
#endif

/* A type stands alone at the end of its line. An error may mention pmix too. */
static bool lists_pmix(char *listing)
{
    for (char *line; (line = strsep(&listing, "\n"));)
        if (!strcmp(line + strspn(line, " \t"), "pmix"))
            return true;
    return false;
}

static void compare_pmix(struct pt_check *check, const char *exchange, bool in_slurm)
{
    bool insists = !strcmp(exchange, "pmix");
    if (in_slurm && in_pentad)
        pt_check_pass(check, "both pentad and Slurm have PMIx; exchange=%s", exchange);
    else if (!insists)
        pt_check_pass(check, "%s has no PMIx, so the rendezvous is over TCP",
                      in_slurm ? "pentad" : "Slurm");
    else if (in_pentad)
        pt_check_flag(
            check, PT_FAULTY,
            "exchange=pmix, but `srun --mpi=list` has no pmix, so steps with a layout fail",
            "write exchange=auto, or build Slurm --with-pmix");
    else
        pt_check_flag(check, PT_DOUBTFUL, "exchange=pmix, but pentad was built without PMIx",
                      "write exchange=auto, or build pentad --with-pmix");
}

void pt_check_pmix(struct pt_check *check)
{
    const struct pt_slurm *slurm = pt_slurm_with_plugin(check);
    if (!slurm)
        return;
    char listing[4096];
    if (*slurm->wrong_arguments.message) {
        pt_check_skip(check, "the plugin's arguments are wrong");
    } else if (!*slurm->srun) {
        pt_check_skip(check, "there is no srun on PATH to ask");
    } else if (!pt_slurm_may_load_plugins(check, slurm)) {
        return;
    } else if (!pt_check_run(slurm->srun, "--mpi=list", listing, sizeof listing)) {
        pt_check_skip(check, "`srun --mpi=list` fails");
    } else {
        bool in_slurm = lists_pmix(listing);
        pt_check_fact(check, "pmix", "%s", in_slurm ? "in Slurm" : "not in Slurm");
        compare_pmix(check, slurm->site.exchange, in_slurm);
    }
}
