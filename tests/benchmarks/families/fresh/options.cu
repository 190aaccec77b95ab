// Black-Scholes prices over 16 volatilities, in double by accident and in float.
template <class T> __device__ void average(const float* spot, const float* years, float* price) {
    int i = blockIdx.x * 256 + threadIdx.x;
    float s = spot[i], t = years[i], sum = 0;
    for (int k = 1; k <= 16; k++) {
        float v = T(0.05) * k, spread = v * sqrt(T(1) * t);
        float d = (log(s / T(1.5)) + (T(0.02) + T(0.5) * v * v) * t) / spread;
        sum += s * T(0.5) * erfc(-d * T(0.70710678)) - T(0.75) * exp(T(-0.02) * t) * erfc((spread - d) * T(0.70710678));
    }
    price[i] = sum / 16;
}

__global__ void doubles(const float* spot, const float* years, float* price) { average<double>(spot, years, price); }
__global__ void floats(const float* spot, const float* years, float* price) { average<float>(spot, years, price); }
