/* Finds a backend's module and loads it. */
#include "kernels/backend.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/installation.h"
#include "common/text.h"

#define PREFIX "pentad-backend-"
#define SUFFIX ".so"

/* Takes the next entry off a colon-separated list, passing over empty ones. */
static bool next_directory(const char **list, char directory[PATH_MAX])
{
    *list += strspn(*list, ":");
    size_t length = strcspn(*list, ":");
    snprintf(directory, PATH_MAX, "%.*s", (int)length, *list);
    *list += length;
    return length > 0;
}

/* All the directories to try, colon-separated. The caller frees it. */
static char *search_path(void)
{
    const char *chosen = getenv("PENTAD_BACKEND_PATH");
    char relocated[PATH_MAX], *path;
    if (!strcmp(pt_relocate(PT_BINDIR, PT_PKGLIBDIR, relocated), PT_PKGLIBDIR))
        relocated[0] = '\0';
    return asprintf(&path, "%s:%s:%s", chosen ? chosen : "", relocated, PT_PKGLIBDIR) < 0 ? NULL
                                                                                          : path;
}

static bool find_module(const char *path, const char *name, char file[PATH_MAX])
{
    while (!strchr(name, '/') && next_directory(&path, file)) {
        pt_append(file, PATH_MAX, "/" PREFIX "%s" SUFFIX, name);
        if (access(file, F_OK) == 0)
            return true;
    }
    return false;
}

static int is_module(const struct dirent *entry)
{
    return !strncmp(entry->d_name, PREFIX, strlen(PREFIX)) && pt_ends_with(entry->d_name, SUFFIX);
}

/* Appends " NAME," for each module in the directory that `names` lacks. */
static void list_modules(const char *directory, char *names, size_t size)
{
    struct dirent **entries;
    int count = scandir(directory, &entries, is_module, alphasort);
    if (count < 0)
        return;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name + strlen(PREFIX);
        char item[NAME_MAX + 3];
        snprintf(item, sizeof item, " %.*s,", (int)(strlen(name) - strlen(SUFFIX)), name);
        if (!strstr(names, item))
            pt_append(names, size, "%s", item);
        free(entries[i]);
    }
    free(entries);
}

static int refuse_unknown(const char *path, const char *name, struct pt_error *error)
{
    char directory[PATH_MAX], directories[512] = "", names[256] = "";
    while (next_directory(&path, directory)) {
        pt_append(directories, sizeof directories, "%s%s", directories[0] ? ", " : "", directory);
        list_modules(directory, names, sizeof names);
    }
    return pt_refuse(error,
                     "there is no backend '%s' in %s; %s%s or add its directory to "
                     "PENTAD_BACKEND_PATH",
                     name, directories, names[0] ? "give --backend one of" : "run make install,",
                     names);
}

static int check_module(const char *file, const struct pt_backend *backend, struct pt_error *error)
{
    if (!backend)
        return pt_refuse(error,
                         "%s is not a backend: it exports no pentad_backend; choose another "
                         "--backend, or correct PENTAD_BACKEND_PATH",
                         file);
    if (strcmp(backend->version, PT_BACKEND_VERSION) != 0)
        return pt_refuse(error,
                         "%s belongs to pentad %s, and this is " PT_BACKEND_VERSION
                         "; reinstall it, or correct PENTAD_BACKEND_PATH",
                         file, backend->version);
    if (strcmp(backend->operations, PT_BACKEND_OPERATIONS) != 0)
        return pt_refuse(error,
                         "%s was built for another list of operations; reinstall it, or correct "
                         "PENTAD_BACKEND_PATH",
                         file);
    return 0;
}

static int open_module(const char *file, const struct pt_backend **backend, struct pt_error *error)
{
    /* Local, since every module exports the same name. */
    void *module = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!module)
        return pt_refuse(error,
                         "cannot load %s: %s; put the libraries that it needs on LD_LIBRARY_PATH, "
                         "reinstall it, or choose another --backend",
                         file, dlerror());
    const struct pt_backend *found = dlsym(module, "pentad_backend");
    if (check_module(file, found, error)) {
        dlclose(module);
        return -1;
    }
    *backend = found;
    return 0;
}

int pt_backend_load(const char *name, const struct pt_backend **backend, struct pt_error *error)
{
    char file[PATH_MAX], *path = search_path();
    if (!path)
        return pt_out_of_memory(error);
    int result = find_module(path, name, file) ? open_module(file, backend, error)
                                               : refuse_unknown(path, name, error);
    free(path);
    return result;
}
