// The kernels for any processor.
#include "portable.h"
#include "kernels.h"

#define KERNEL_TABLE portable_kernels
#include "kernels/table.h"
