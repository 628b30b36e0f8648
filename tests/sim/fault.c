/* Runs queued work, and turns what goes wrong in it into the context's sticky error. */
#include "driver.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

const char a_graph[] = "a graph";

static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
static struct sigaction earlier[COUNT(signals)];
static CUcontext running_context;
static const char *running_name;
static pid_t running_thread;
static siginfo_t caught;

/* The builtins, because sanitizers watch libc's longjmp and would not follow it out of a fiber. */
static void *escape[5];

void sim_fault(CUresult status, const char *format, ...) {
    char what[256], where[256];
    va_list values;
    va_start(values, format);
    vsnprintf(what, sizeof what, format, values);
    va_end(values);
    snprintf(where, sizeof where, "%s", running_name);
    abandon_grid(where, sizeof where);
    running_context->fault = sim_complain(status, "fault in %s: %s", where, what);
    __builtin_longjmp(escape, 1);
}

static void restore_handlers(void) {
    for (int i = 0; i < COUNT(signals); i++) sigaction(signals[i], &earlier[i], NULL);
}

static void report_signal(void) {
    if (caught.si_signo == SIGFPE) sim_fault(CUDA_ERROR_LAUNCH_FAILED, "an integer division by zero");
    if (caught.si_signo == SIGILL) sim_fault(CUDA_ERROR_LAUNCH_FAILED, "a trap");
    sim_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%p is outside card memory and shared memory", caught.si_addr);
}

/* The handler returns into report_signal, so that the report is not made inside it. */
static void on_signal(int number, siginfo_t *info, void *untyped) {
    static _Alignas(64) char stack[128 << 10];
    ucontext_t *interrupted = untyped;
    (void)number;
    if (gettid() != running_thread) {
        restore_handlers(); /* The host's own crash, which now happens again. */
        return;
    }
    const stack_t signal_stack = interrupted->uc_stack;
    caught = *info;
    interrupted->uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(interrupted, report_signal, 0);
    interrupted->uc_stack = signal_stack;
}

/* After a fault nothing more runs, but a graph still walks its nodes and lets go of them. */
__attribute__((noinline)) void run_work(const struct work *work) {
    running_name = work->name;
    if (running_context->fault) return;
    if (!__builtin_setjmp(escape)) work->run(work->job);
}

void run_guarded(CUcontext context, const struct work *work) {
    const struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    running_context = context;
    running_thread = gettid();
    for (int i = 0; i < COUNT(signals); i++) sigaction(signals[i], &action, &earlier[i]);
    open_card_memory(true);
    if (work->name == a_graph)
        work->run(work->job);
    else
        run_work(work);
    open_card_memory(false);
    restore_handlers();
}
