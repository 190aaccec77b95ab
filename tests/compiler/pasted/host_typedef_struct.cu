#include <nccl.h>
typedef float real;
__global__ void one(real* x) { *x = 1; }
typedef struct {
    int rank;
    ncclComm_t link;
} Peers;
int main() { Peers p; p.rank = 0; return p.rank; }
