/* The timing loop. Usage: program [ROUNDS]
 *
 * One process can differ widely from the next, so each round has a fresh one. The program prints
 * the median of the rounds' medians, and exits with 1 if a call fails or a result is wrong. */
#include <libgen.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

enum { FEWEST_SAMPLES = 5, MOST_SAMPLES = 2000000 };

static int ascending(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

static double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static void *run_thread(void *its_part) {
    enter_thread();
    for (;;)
        ((void (*)(void))its_part)();
    return NULL;
}

static void start_threads(void) {
    pthread_t thread;
    for (int i = 0; other_threads[i]; i++)
        CHECK(pthread_create(&thread, NULL, run_thread, (void *)other_threads[i]));
}

static double first_result_ns(void) {
    int64_t start = now_ns();
    set_up();
    restore_all();
    sample();
    double spent = now_ns() - start;
    verify();
    return spent;
}

static double median_sample_ns(void) {
    set_up();
    start_threads();
    verify();
    restore_all();
    begin_samples();
    sample(); /* some drivers compile at the first launch */
    int64_t start = now_ns(), count = 0;
    do
        sample(), count++;
    while (now_ns() - start < WARMUP_MS * 1e6);
    count = SAMPLES ? SAMPLES : BUDGET_MS * 1e6 * count / (now_ns() - start);
    count = count > MOST_SAMPLES                ? MOST_SAMPLES
            : SAMPLES || count > FEWEST_SAMPLES ? count
                                                : FEWEST_SAMPLES;
    double *times = (double *)pageable_bytes(count * sizeof *times);
    if (CORE >= 0) { /* the driver's threads exist by now, and stay free */
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(CORE, &one);
        CHECK(sched_setaffinity(0, sizeof one, &one));
    }
    for (int64_t i = 0; i < count; i++)
        times[i] = sample();
    end_samples();
    return median(times, count);
}

static double round_ns(void) {
    int ends[2], how;
    double result;
    CHECK(pipe(ends));
    pid_t child = fork();
    if (child == 0) {
        alarm(TIMEOUT_S);
        dup2(STDERR_FILENO, STDOUT_FILENO); /* for what kernels print */
        result = TIMES_START_UP ? first_result_ns() : median_sample_ns();
        _exit(write(ends[1], &result, sizeof result) != sizeof result);
    }
    close(ends[1]);
    check(child < 0 || waitpid(child, &how, 0) < 0, "fork");
    if (WIFSIGNALED(how))
        fail("a round ended with: %s",
             WTERMSIG(how) == SIGALRM ? "timeout" : strsignal(WTERMSIG(how)));
    if (read(ends[0], &result, sizeof result) != sizeof result)
        exit(1);
    close(ends[0]);
    return result;
}

int main(int count, char **words) {
    int rounds = count > 1 ? atoi(words[1]) : ROUNDS;
    if (rounds < 1 || count > 2)
        fail("usage: %s [ROUNDS]", words[0]);
    CHECK(chdir(dirname(realpath("/proc/self/exe", NULL)))); /* where the kernels and data are */
    double *medians = (double *)pageable_bytes(rounds * sizeof *medians);
    for (int i = 0; i < rounds; i++)
        medians[i] = round_ns();
    printf("median_us %.4f\n", median(medians, rounds) / 1000 / DIVISOR);
}
