#include "dispatch.h"

#include <fenv.h>
#include <stdatomic.h>

#include "stack.h"
#include "thread_pool.h"

#ifndef FE_DFL_MODE  // a C library before C23 has only the slower functions, which save the exception flags too
#define FE_DFL_MODE FE_DFL_ENV
#define femode_t fenv_t
#define fegetmode fegetenv
#define fesetmode fesetenv
#endif

typedef struct {
    IreeDispatch shared;
    const Dispatch *dispatch;
    char *local_memory;
    atomic_bool failed;
} Running;

typedef struct {
    const Dispatch *dispatch;
    const CallMemory *memory;
    bool failed;
} Request;

static void run_workgroups(void *context, uint32_t first, uint32_t end, int thread) {
    Running *running = context;
    const Dispatch *dispatch = running->dispatch;
    IreeWorkgroup workgroup = {.local_memory_bytes = dispatch->local_memory_bytes};
    if (workgroup.local_memory_bytes)
        workgroup.local_memory = running->local_memory + (size_t)thread * workgroup.local_memory_bytes;
    // Another library may have left this thread flushing subnormals, or rounding another way.
    femode_t found;
    fegetmode(&found);
    fesetmode(FE_DFL_MODE);
    for (workgroup.x = first; workgroup.x < end; workgroup.x++)
        if (dispatch->function(&empty_environment, &running->shared, &workgroup) != 0) running->failed = true;
    fesetmode(&found);
}

static void *run_dispatch(void *argument) {
    Request *request = argument;
    const Dispatch *dispatch = request->dispatch;
    uint32_t constants[IREE_MAX_CONSTANTS];
    const void *bindings[IREE_MAX_BINDINGS];
    pack_constants(constants, dispatch->sizes, dispatch->size_count, request->memory->flags | FLAG_DEFAULT_FLOAT_MODE);
    for (int i = 0; i < dispatch->binding_count; i++) bindings[i] = request->memory->buffers[dispatch->bindings[i]];
    Running running = {
        .shared = dispatch_over(dispatch->workgroups, dispatch->threads, constants, dispatch->size_count, bindings,
                                dispatch->binding_lengths, dispatch->binding_count),
        .dispatch = dispatch,
        .local_memory = request->memory->local_memory,
    };
    pool_run(&(Job){run_workgroups, &running, dispatch->workgroups, dispatch->threads, dispatch->nanoseconds});
    request->failed = running.failed;
    return NULL;
}

const char *run_dispatches(const Dispatch *dispatches, int count, const CallMemory *memory) {
    for (const Dispatch *dispatch = dispatches; dispatch < dispatches + count; dispatch++) {
        Request request = {dispatch, memory, false};
        if (!call_with_stack(dispatch->stack_bytes, run_dispatch, &request))
            return "this thread's stack is too small for the kernel, and no other thread can be started";
        if (request.failed) return "the kernel's code reported a failure";
    }
    return NULL;
}
