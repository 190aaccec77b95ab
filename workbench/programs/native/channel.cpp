// Linked into every program. It sends requests to the Python process that started it: each CUDA call, if the program
// is simulated, and each crash. Python answers with C functions to call, such as pread and mprotect, and then with the
// request's result. The other end is child.py.
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

extern "C" char __executable_start, etext;

namespace {
typedef unsigned long Word;
struct Frames { void *at[48]; };
struct Stack { Word address, size; char bytes[1024]; };
struct Request { char name[64]; Word thread; Frames frames; Stack stack; Word words[32]; };  // a result has no name
struct Command { Word (*function)(Word, Word, Word, Word, Word, Word); Word words[6]; };  // no function: return

int channel = -1;
Word first_stack;
pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

Frames callers() {
    Frames frames = {};
    backtrace(frames.at, sizeof frames.at / sizeof(void *));
    return frames;
}

void send_request(const Request &request) {
    while (send(channel, &request, sizeof request, MSG_NOSIGNAL) < 0)
        if (errno != EINTR) _exit(1);
}

// The stack from `words` up to `stack_end` goes along if it fits, which saves the round trips to read it.
Word ask(const char *name, const Frames &frames, const Word *words, int count, Word stack_end = 0) {
    int saved_errno = errno;
    Request request = {{}, (Word)pthread_self(), frames, {}, {}}, result = {};
    strncpy(request.name, name, sizeof request.name - 1);
    memcpy(request.words, words, count * sizeof(Word));
    Word stack_size = stack_end - (Word)words;
    if (stack_size <= sizeof request.stack.bytes) {
        request.stack.address = (Word)words, request.stack.size = stack_size;
        memcpy(request.stack.bytes, words, stack_size);
    }
    pthread_mutex_lock(&turn);
    send_request(request);
    Command command;
    for (;;) {
        ssize_t size = recv(channel, &command, sizeof command, 0);
        if (size < 0 && errno == EINTR) continue;
        if (size <= 0) _exit(1);
        if (!command.function) break;
        const Word *w = command.words;
        result.words[0] = command.function(w[0], w[1], w[2], w[3], w[4], w[5]);
        send_request(result);
    }
    pthread_mutex_unlock(&turn);
    errno = saved_errno;
    return command.words[0];
}

// Pages that unfinished GPU work uses are protected. A harmless access to one runs as a single step, with the page
// open, and then the page is closed again. Only x86 lets a process step itself; elsewhere the page stays open.
enum Verdict : Word { CRASH, RETRY, STEP };  // STEP + the protection to restore
thread_local struct { void *page; int protection; } opened[8];
thread_local unsigned opened_count;

#ifdef __x86_64__
const greg_t TRAP_FLAG = 0x100;
Word pc_of(mcontext_t &machine) { return machine.gregs[REG_RIP]; }
Word stack_of(mcontext_t &machine) { return machine.gregs[REG_RSP]; }
Word is_store(mcontext_t &machine) { return (machine.gregs[REG_ERR] >> 1) & 1; }
bool step(mcontext_t &machine, bool on) {
    machine.gregs[REG_EFL] = (machine.gregs[REG_EFL] & ~TRAP_FLAG) | (on ? TRAP_FLAG : 0);
    return true;
}
#else
Word pc_of(mcontext_t &machine) { return machine.pc; }
Word stack_of(mcontext_t &machine) { return machine.sp; }
Word is_store(mcontext_t &) { return -1; }
bool step(mcontext_t &, bool) { return false; }
#endif

bool has_overflowed(Word stack) {
    rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    return syscall(SYS_gettid) == getpid() && first_stack - stack + (1 << 16) > limit.rlim_cur;
}

void on_signal(int number, siginfo_t *info, void *context) {
    mcontext_t &machine = ((ucontext_t *)context)->uc_mcontext;
    if (number == SIGTRAP && opened_count) {
        while (opened_count) --opened_count, mprotect(opened[opened_count].page, 1, opened[opened_count].protection);
        step(machine, false);
        return;
    }
    Frames frames = callers();
    for (void *&at : frames.at)  // like the return addresses around it, it is to lie just past its instruction
        if ((Word)at == pc_of(machine)) at = (char *)at + 1;
    Word words[] = {(Word)number, (Word)info->si_addr, is_store(machine), has_overflowed(stack_of(machine))};
    Word verdict = ask("signal", frames, words, 4);
    if (verdict == CRASH) {
        if (!ftrylockfile(stdout)) fflush(stdout);
        signal(number, SIG_DFL), raise(number);
    } else if (verdict >= STEP && opened_count < 8 && step(machine, true)) {
        opened[opened_count++] = {(void *)((Word)info->si_addr & -(Word)getpagesize()), int(verdict - STEP)};
    }
}

Word find_symbol(const char *name) { return (Word)dlsym(RTLD_DEFAULT, name); }
Word print(const char *text, Word size) { return fwrite(text, 1, size, stdout); }

__attribute__((constructor(101))) void start() {
    first_stack = (Word)__builtin_frame_address(0);
    channel = atoi(getenv("WORKBENCH_CHANNEL"));
    fcntl(channel, F_SETFD, FD_CLOEXEC);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setvbuf(stdout, nullptr, _IOLBF, 0);

    static char spare_stack[1 << 16];  // for when the program's own has overflowed
    const stack_t stack = {spare_stack, 0, sizeof spare_stack};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
    for (int number : signals) sigaction(number, &action, nullptr);

    Word words[] = {(Word)&__executable_start, (Word)&etext, (Word)find_symbol, (Word)print,
                    (Word)mmap, (Word)pread, (Word)pwrite, (Word)mprotect};
    ask("start", callers(), words, 8);
}
}  // namespace

#ifdef SIMULATED
// `kernel<<<...>>>(...)` pushes its sizes, then calls a stub that pops them and launches. Only the push is on the
// user's line, so the launch is sent with the push's frames. The kernel's arguments lie on the stack below the push's.
struct Dim3 { unsigned x, y, z; };
struct Configuration { Dim3 grid, block; Word shared_bytes, stream, stack; Frames frames; };
static thread_local Configuration pushed[8];
static thread_local unsigned depth;
static thread_local const Configuration *popped;

extern "C" unsigned __cudaPushCallConfiguration(Dim3 grid, Dim3 block, Word shared_bytes, Word stream) {
    pushed[depth++ % 8] = {grid, block, shared_bytes, stream, (Word)__builtin_dwarf_cfa(), callers()};
    return 0;
}

extern "C" int __cudaPopCallConfiguration(Dim3 *grid, Dim3 *block, Word *shared_bytes, Word *stream) {
    const Configuration &top = pushed[--depth % 8];
    *grid = top.grid, *block = top.block, *shared_bytes = top.shared_bytes, *stream = top.stream;
    popped = &top;
    return 0;
}

struct Channels { int x, y, z, w, kind; };
extern "C" Channels cudaCreateChannelDesc(int x, int y, int z, int w, int kind) { return {x, y, z, w, kind}; }

// Every other CUDA function is a generated stub that calls this.
extern "C" Word workbench_forward(const char *name, const Word *words, int count) {
    const Configuration *launch = popped;
    popped = nullptr;
    return launch ? ask(name, launch->frames, words, count, launch->stack) : ask(name, callers(), words, count);
}
#endif
