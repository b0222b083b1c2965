// What lets one function compile for the host and for a GPU.
#pragma once

// Under the sanitizers, forced inlining would multiply the build time.
#if defined(CPU_CAPABILITY) && !defined(__SANITIZE_ADDRESS__)
#define FASTPOOL_INLINE_LAMBDA __attribute__((always_inline))
#else
#define FASTPOOL_INLINE_LAMBDA
#endif

#ifdef __CUDACC__
#define FASTPOOL_INLINE __host__ __device__ __forceinline__
#define FASTPOOL_OUTLINE __host__ __device__ __noinline__
#else
#define FASTPOOL_INLINE inline FASTPOOL_INLINE_LAMBDA
#define FASTPOOL_OUTLINE
#endif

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

// What one of our libraries offers to the next: the core, the op library, the Python module.
#define FASTPOOL_API __attribute__((visibility("default")))
