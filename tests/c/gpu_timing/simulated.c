/* Every case that runs on a test driver. It is compiled once for each vendor. */
#include "rig.h"

#include "cache_cases.h"
#include "route_cases.h"
#include "timing_cases.h"
#include "vendor_cases.h"
