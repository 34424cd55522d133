/* The least that a task must do for any exchange through a fence, for launch-time.sh. */
#include <pmix.h>
#include <stdlib.h>

int main(void)
{
    pmix_proc_t self;
    pmix_info_t collect;
    bool yes = true;
    if (setenv("PMIX_MCA_gds", "hash", 1) || PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS)
        return EXIT_FAILURE;
    PMIx_Info_load(&collect, PMIX_COLLECT_DATA, &yes, PMIX_BOOL);
    bool fenced = PMIx_Fence(NULL, 0, &collect, 1) == PMIX_SUCCESS;
    return PMIx_Finalize(NULL, 0) == PMIX_SUCCESS && fenced ? EXIT_SUCCESS : EXIT_FAILURE;
}
