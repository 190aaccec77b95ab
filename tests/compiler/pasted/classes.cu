#include <bits/stdc++.h>
#include <thrust/device_vector.h>
#include <thrust/sort.h>
#include <thrust/functional.h>
#include <opencv4/opencv2/core.hpp>
#include <sys/time.h>

enum class Mode : unsigned char { keep, clear };
constexpr int padded(int n) { return n + 1; }
struct timeval began, ended;

template <typename T>
class Matrix {
public:
    Matrix(int rows, int cols) : rows_(rows), cols_{cols} { cudaMalloc(&data_, rows * cols * sizeof(T)); }
    void print() const { std::cout << rows_ << "\n"; }
    std::vector<T> download() const;
    friend std::ostream& operator<<(std::ostream& out, const Matrix& m) { return out << m.rows_; }
    __host__ __device__ T& operator()(int r, int c) { return data_[r * cols_ + c]; }
    __device__ int size() const;
private:
    T* data_;
    int rows_, cols_;
};

template <typename T> std::vector<T> Matrix<T>::download() const { return {}; }
template <typename T> __device__ int Matrix<T>::size() const { return rows_ * cols_; }

class Solver {
    thrust::device_vector<float> values;
    std::map<std::string, int> options;
public:
    explicit Solver(size_t n) : values(n) {}
    virtual ~Solver() { std::puts("bye"); }
    void run();
};

struct Twice { __device__ float operator()(float x) const { return 2 * x; } };

template <int TILE, class Op>
__global__ void apply(Matrix<float> m, Mode mode) {
    __shared__ float tile[TILE][padded(TILE)];
    tile[threadIdx.y][threadIdx.x] = m(threadIdx.y, threadIdx.x);
    __syncthreads();
    m(threadIdx.y, threadIdx.x) = mode == Mode::clear ? m.size() : std::max(Op()(tile[threadIdx.x][threadIdx.y]), std::sqrt(2.f));
}

__global__ void scale(float* x, float by) { x[threadIdx.x] *= by; }

void Solver::run() {
    dim3 block(16, 16), grid((100 + block.x - 1) / block.x, 2);
    Matrix<float> m(4, 4);
    apply<16, Twice><<<grid, block>>>(m, Mode::keep);
    scale<<<dim3(2, 2), 32>>>(thrust::raw_pointer_cast(values.data()), 0.5f);
}

auto main() -> int try { Solver(4).run(); } catch (...) { return 1; }
