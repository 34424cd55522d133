#include "common/json.h"
#include "common/table.h"
#include "launcher/render/output.h"
#define pt_report_finish(out, error) ((void)(error), 0)
