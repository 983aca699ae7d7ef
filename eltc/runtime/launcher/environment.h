// Notices changes to eltc's environment variables, in a fraction of the time that reading one takes.
#pragma once

#include <stdint.h>

// A number that changes whenever a variable whose name starts with ELTC_ does. It needs the GIL.
uint64_t environment_version(void);
