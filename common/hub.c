#include "common/hub.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arithmetic.h"
#include "common/file.h"
#include "common/text.h"

#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define GIVE_A_PATH "give the path of a config.json or of a downloaded Hugging Face directory"

enum { LONGEST_PART = 96 };

static bool is_part(const char *text, size_t length)
{
    return length <= LONGEST_PART && strspn(text, WORD) > 0 && strspn(text, WORD ".-") == length;
}

bool pt_hub_is_name(const char *model)
{
    const char *slash = strchr(model, '/'), *name = slash ? slash + 1 : model;
    return (!slash || is_part(model, (size_t)(slash - model))) && is_part(name, strlen(name)) &&
           !pt_ends_with(name, ".json") && !pt_ends_with(name, ".safetensors");
}

/* As huggingface_hub does. */
static int find_cache(char cache[PATH_MAX], struct pt_error *error)
{
    static const struct {
        const char *variable, *below;
    } places[] = {
        {"HF_HUB_CACHE", ""},
        {"HUGGINGFACE_HUB_CACHE", ""},
        {"HF_HOME", "/hub"},
        {"XDG_CACHE_HOME", "/huggingface/hub"},
    };
    const char *home = getenv("HOME"), *start = "~/.cache", *below = "/huggingface/hub";
    for (int i = PT_COUNT(places) - 1; i >= 0; i--) {
        const char *value = getenv(places[i].variable);
        if (value && *value) {
            start = value;
            below = places[i].below;
        }
    }
    bool at_home = home && !strncmp(start, "~/", 2);
    return pt_path_format(cache, error, "%s%s%s", at_home ? home : "", start + at_home, below);
}

int pt_hub_locate(const char *model, char path[PATH_MAX], struct pt_error *error)
{
    if (pt_path_exists(model))
        return pt_path_format(path, error, "%s", model);
    if (!pt_hub_is_name(model))
        return pt_refuse(error, "the model %s does not exist; " GIVE_A_PATH, model);

    char cache[PATH_MAX], repository[PATH_MAX], file[PATH_MAX], commit[80];
    const char *slash = strchr(model, '/');
    if (find_cache(cache, error) ||
        pt_path_format(repository, error, "%s/models--%.*s%s%s", cache, (int)strcspn(model, "/"),
                       model, slash ? "--" : "", slash ? slash + 1 : "") ||
        pt_path_format(file, error, "%s/refs/main", repository))
        return -1;
    pt_file_peek(file, commit, sizeof commit);
    commit[strspn(commit, WORD)] = '\0';
    if (pt_path_format(path, error, "%s/snapshots/%s", repository, commit) ||
        pt_path_format(file, error, "%s/config.json", path))
        return -1;
    if (*commit && pt_path_exists(file))
        return 0;
    char here[PATH_MAX];
    return pt_refuse(
        error,
        "the model %s/%s does not exist, and the cache %s has none of that name; " GIVE_A_PATH
        ", or fetch it from the Hub with `hf download %s`",
        getcwd(here, sizeof here) ? here : ".", model, cache, model);
}
