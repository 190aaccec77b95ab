#if defined(__linux__)
#define SEPARATOR '/'
#elif defined(_WIN32)
#define SEPARATOR '\\'
#else
#error unknown platform
#endif
__global__ void one(int* x) { *x = 1; }
int main() { return SEPARATOR == 0; }
