#include "thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "stack.h"

#define SPIN_NANOSECONDS 200000      // how long a thread waits busily before it sleeps
#define WORTH_WAKING_NANOSECONDS 100000  // of work; waking a worker costs the caller up to a tenth of that
#define SPINS_PER_CLOCK_READ 64
#define CHUNKS_PER_SHARE 4  // a thread takes this fraction of what is left, so that a stalled one holds back little
#define CACHE_LINE_PAIR 128  // x86 fetches cache lines in pairs

enum { IDLE, OFFERED, WORKING };

// Each thread starts on the same share of every job, so that its data stays in its core's cache. When that is done,
// it takes from the ends of the others' shares, so nobody waits for a worker that is late.
typedef struct {
    alignas(CACHE_LINE_PAIR) atomic_int state;
    _Atomic uint64_t share;  // the first item in the low half, and the end in the high half
    Job job;
    atomic_int caller_cpu;
    alignas(CACHE_LINE_PAIR) atomic_bool asleep;
    sem_t alarm;
} Thread;

static struct {
    Thread threads[MAX_THREADS];  // the first stands for whichever thread is the caller
    atomic_bool taken;            // the rest belongs to the caller that set this
    int workers;
    int64_t unshared_nanoseconds;  // the work of the latest run of closely spaced jobs that found the workers asleep
    int64_t last_unshared_end;
} pool;

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void pause_briefly(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void wake(Thread *thread) {
    if (atomic_load(&thread->asleep) && atomic_exchange(&thread->asleep, false)) sem_post(&thread->alarm);
}

// Returns when `state` is no longer `value`, or when `self` is woken.
static void wait_while(Thread *self, atomic_int *state, int value) {
    int64_t deadline = 0;
    for (int spins = 1; atomic_load(state) == value; spins++) {
        pause_briefly();
        if (spins % SPINS_PER_CLOCK_READ) continue;
        if (!deadline) deadline = now() + SPIN_NANOSECONDS;
        if (now() < deadline) continue;
        atomic_store(&self->asleep, true);
        // Whoever clears `asleep` for another thread also posts its alarm, and that post must be consumed.
        if (atomic_load(state) != value && atomic_exchange(&self->asleep, false)) return;
        while (sem_wait(&self->alarm) != 0) continue;  // a signal interrupted it
        return;
    }
}

static uint64_t share_of(uint32_t first, uint32_t end) { return (uint64_t)end << 32 | first; }

static void drain(const Job *job, int thread, int owner) {
    _Atomic uint64_t *share = &pool.threads[owner].share;
    for (uint64_t seen = atomic_load(share); (uint32_t)seen < seen >> 32;) {
        uint32_t first = (uint32_t)seen, end = (uint32_t)(seen >> 32);
        uint32_t count = (end - first - 1) / CHUNKS_PER_SHARE + 1;
        uint64_t rest = thread == owner ? share_of(first + count, end) : share_of(first, end - count);
        if (!atomic_compare_exchange_weak(share, &seen, rest)) continue;
        uint32_t start = thread == owner ? first : end - count;
        job->run(job->context, start, start + count, thread);
        seen = rest;
    }
}

static void take_part(const Job *job, int thread) {
    // Each thread wakes two more, so that the caller does not make a system call for every worker.
    for (int next = 2 * thread + 1; next <= 2 * thread + 2 && next < job->threads; next++) wake(&pool.threads[next]);
    for (int i = 0; i < job->threads; i++) drain(job, thread, (thread + i) % job->threads);
}

// Linux often wakes a thread on the core of its waker, most of all in a virtual machine, and the two then take turns.
static void leave_cpu(int cpu) {
    cpu_set_t allowed, others;
    if (cpu < 0 || sched_getcpu() != cpu || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    others = allowed;
    CPU_CLR((size_t)cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

static void *serve(void *argument) {
    Thread *self = argument;
    pthread_setname_np(pthread_self(), "eltc");
    for (;;) {
        wait_while(self, &self->state, IDLE);
        leave_cpu(atomic_load(&self->caller_cpu));
        if (!atomic_compare_exchange_strong(&self->state, &(int){OFFERED}, WORKING)) continue;
        take_part(&self->job, (int)(self - pool.threads));
        atomic_store(&self->state, IDLE);
        wake(&pool.threads[0]);
    }
    return NULL;
}

// Returns how many threads there are now, up to `wanted`. The system may refuse some.
static int start_workers(int wanted) {
    pthread_t started;
    while (pool.workers + 1 < wanted && start_deep_thread(&started, serve, &pool.threads[pool.workers + 1])) {
        pthread_detach(started);
        pool.workers++;
    }
    return pool.workers + 1 < wanted ? pool.workers + 1 : wanted;
}

static void run_shared(Job job) {
    job.threads = start_workers(job.threads);
    uint64_t count = job.count, threads = (uint64_t)job.threads;
    for (uint64_t i = 0; i < threads; i++) {
        uint64_t share = share_of((uint32_t)(count * i / threads), (uint32_t)(count * (i + 1) / threads));
        atomic_store_explicit(&pool.threads[i].share, share, memory_order_relaxed);
    }
    int cpu = sched_getcpu();
    for (Thread *worker = pool.threads + 1; worker < pool.threads + job.threads; worker++) {
        worker->job = job;
        atomic_store_explicit(&worker->caller_cpu, cpu, memory_order_relaxed);
        atomic_store(&worker->state, OFFERED);
    }
    take_part(&job, 0);
    for (Thread *worker = pool.threads + 1; worker < pool.threads + job.threads; worker++) {
        if (atomic_compare_exchange_strong(&worker->state, &(int){OFFERED}, IDLE)) continue;  // it came too late
        while (atomic_load(&worker->state) == WORKING) wait_while(&pool.threads[0], &worker->state, WORKING);
    }
}

// Sleeping workers are woken for one long job, or for short ones that come closely enough to keep them awake.
static bool sharing_pays(const Job *job) {
    if (pool.workers && !atomic_load(&pool.threads[1].asleep)) return true;
    if (now() - pool.last_unshared_end > SPIN_NANOSECONDS) pool.unshared_nanoseconds = 0;
    pool.unshared_nanoseconds += job->nanoseconds;
    return pool.unshared_nanoseconds >= WORTH_WAKING_NANOSECONDS;
}

void pool_run(const Job *job) {
    if (job->threads < 2 || atomic_exchange(&pool.taken, true)) {
        job->run(job->context, 0, job->count, 0);
        return;
    }
    if (sharing_pays(job)) {
        run_shared(*job);
    } else {
        job->run(job->context, 0, job->count, 0);
        pool.last_unshared_end = now();
    }
    atomic_store_explicit(&pool.taken, false, memory_order_release);
}

// A forked child has only the thread that forked, so it starts without workers, whatever the others were doing.
static void reset(void) {
    memset(&pool, 0, sizeof pool);
    for (int i = 0; i < MAX_THREADS; i++) sem_init(&pool.threads[i].alarm, 0, 0);
}

bool pool_initialize(void) {
    reset();
    return pthread_atfork(NULL, NULL, reset) == 0;
}
