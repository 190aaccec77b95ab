// Runs Thrust algorithms that use radix sort, merge sort and look-back scans, some of them in place.
#include <cstdio>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

struct IsOdd { __device__ bool operator()(int x) const { return x & 1; } };
struct Hash { __device__ int operator()(int x) const { return x * 7919 % 1013; } };
struct ByLastDigit { __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; } };

int main()
{
    const int n = 20001;
    thrust::device_vector<int> values(n), keys(n), odd(n);
    thrust::sequence(values.begin(), values.end());
    thrust::transform(values.begin(), values.end(), keys.begin(), Hash());
    thrust::sort_by_key(keys.begin(), keys.end(), values.begin());
    int count = thrust::copy_if(keys.begin(), keys.end(), odd.begin(), IsOdd()) - odd.begin();
    thrust::inclusive_scan(odd.begin(), odd.begin() + count, odd.begin());
    thrust::stable_sort(values.begin(), values.end(), ByLastDigit());
    int distinct = thrust::unique(keys.begin(), keys.end()) - keys.begin();
    printf("%d %d %d %d\n", count, (int)odd[count - 1], (int)values[77], distinct);
}
