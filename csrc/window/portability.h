// What lets one function compile for the host and for a GPU.
#pragma once

#ifdef __CUDACC__
#define FASTPOOL_INLINE __host__ __device__ __forceinline__
#define FASTPOOL_OUTLINE __host__ __device__ __noinline__
#elif defined(CPU_CAPABILITY)
#define FASTPOOL_INLINE inline __attribute__((always_inline))
#define FASTPOOL_OUTLINE
#else
#define FASTPOOL_INLINE inline
#define FASTPOOL_OUTLINE
#endif

#define FASTPOOL_INLINE_LAMBDA __attribute__((always_inline))

// Arrays stay in registers only where every loop over them is unrolled.
#ifdef __CUDA_ARCH__
#define FASTPOOL_UNROLL _Pragma("unroll")
#else
#define FASTPOOL_UNROLL
#endif

// nvcc otherwise unrolls every short run-time loop four times.
#ifdef __CUDA_ARCH__
#define FASTPOOL_KEEP_LOOP _Pragma("unroll 1")
#define FASTPOOL_UNROLL_TWICE _Pragma("unroll 2")
#define FASTPOOL_UNROLL_FOUR_TIMES _Pragma("unroll 4")
#else
#define FASTPOOL_KEEP_LOOP
#define FASTPOOL_UNROLL_TWICE
#define FASTPOOL_UNROLL_FOUR_TIMES
#endif

// What the op library offers to the Python module and to tests.
#define FASTPOOL_API __attribute__((visibility("default")))
