/* The threads. There is no barrier: tasks are claimed one at a time, so a thread that the system has set aside
 * holds up only the task in its hands, and the others do its share. Waiting spins briefly and then sleeps,
 * which frees the core for whichever thread is being waited for. */
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "kernel.h"

enum { SPIN_NANOSECONDS = 100000, FEW_ROWS = 4 };

/* Tickets count up for ever: finished <= claimed <= offered. The job changes only while all three are equal. */
static _Alignas(64) atomic_llong offered, claimed, finished;
static struct {
    Task *task;
    const Instruction *op;
    const Step *step;
    long long first_ticket;
} job;

typedef struct {
    pthread_cond_t signal;
    atomic_int sleepers;
} Bell;

static Bell work_offered = {PTHREAD_COND_INITIALIZER, 0}, work_finished = {PTHREAD_COND_INITIALIZER, 0};
static pthread_mutex_t sleep_lock = PTHREAD_MUTEX_INITIALIZER, step_lock = PTHREAD_MUTEX_INITIALIZER;
static int threads = 1;

static int has_work(void) { return claimed < offered; }
static int is_done(void) { return finished == offered; }

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void await(int (*ready)(void), Bell *bell) {
    for (long long deadline = now() + SPIN_NANOSECONDS; now() < deadline;) {
        if (ready()) return;
#if defined(__x86_64__)
        _mm_pause();
#endif
    }
    pthread_mutex_lock(&sleep_lock);
    bell->sleepers++;
    while (!ready()) pthread_cond_wait(&bell->signal, &sleep_lock);
    bell->sleepers--;
    pthread_mutex_unlock(&sleep_lock);
}

static void ring(Bell *bell) {
    if (!bell->sleepers) return;
    /* Taking the lock waits out a thread that has checked its condition but is not yet asleep. */
    pthread_mutex_lock(&sleep_lock);
    pthread_mutex_unlock(&sleep_lock);
    pthread_cond_broadcast(&bell->signal);
}

static void work(void) {
    for (long long ticket = claimed; ticket < offered; ticket = claimed) {
        if (!atomic_compare_exchange_weak(&claimed, &ticket, ticket + 1)) continue;
        job.task(job.op, job.step, (int)(ticket - job.first_ticket));
        if (++finished == offered) ring(&work_finished);
    }
}

static void *worker(void *unused) {
    for (;;) {
        await(has_work, &work_offered);
        work();
    }
    return unused;
}

int thread_count(void) { return threads; }

void in_parallel(Task *task, const Instruction *op, const Step *step, int count) {
    job.task = task, job.op = op, job.step = step, job.first_ticket = offered;
    offered += count;
    ring(&work_offered);
    work();
    await(is_done, &work_finished);
}

void each_row(Task *task, const Instruction *op, const Step *step) {
    int rows = row_count(op, step);
    if (rows > FEW_ROWS)
        in_parallel(task, op, step, rows);
    else
        for (int row = 0; row < rows; row++) task(op, step, row);
}

void weir_run(const Instruction *program, int length, const Step *step, int wanted_threads) {
    pthread_mutex_lock(&step_lock);
    for (pthread_t thread; threads < wanted_threads && !pthread_create(&thread, NULL, worker, NULL);) threads++;
    for (const Instruction *op = program; op < program + length; op++)
        if (row_count(op, step)) op->run(op, step);
    pthread_mutex_unlock(&step_lock);
}
