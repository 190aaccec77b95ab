struct Pair {
    float a, b;
    __device__ float operator*() const { return a * b; }
};
__global__ void product(const Pair* p, float* y) { *y = **p; }
template <class T> struct Job { T operator()(); };
template <class T> T Job<T>::operator()() { product<<<1, 1>>>(nullptr, nullptr); return 0; }
template struct Job<float>;
int main() { return Job<float>()(); }
