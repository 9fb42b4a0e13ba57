// Every header is compiled once per target (avx512, avx2, baseline, cuda), each time into its own
// namespace, so that the linker cannot hand one target's machine code to another.
#pragma once

#ifndef BOXLOSS_TARGET
#error "define BOXLOSS_TARGET as the namespace of this build"
#endif

#ifdef __CUDACC__
#define BOXLOSS_INLINE __device__ __forceinline__
#define BOXLOSS_RARE __device__ __noinline__
#define BOXLOSS_UNROLL _Pragma("unroll")
#define BOXLOSS_KEEP_LOOP _Pragma("unroll 1")
#else
#define BOXLOSS_INLINE inline __attribute__((always_inline))
#define BOXLOSS_RARE __attribute__((noinline))
#define BOXLOSS_UNROLL _Pragma("GCC unroll 16")
#define BOXLOSS_KEEP_LOOP _Pragma("GCC unroll 1")
#endif

namespace boxloss::BOXLOSS_TARGET {

template <class To, class From>
BOXLOSS_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

template <class T>
constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
constexpr T divide_up(T a, T b) {
  return (a + b - 1) / b;
}

template <class... Types>
struct List {};

// Calls `action` with an instance of the list's type at `index`.
template <class Action, class... Types>
constexpr void visit(List<Types...>, int index, Action action) {
  int position = 0;
  ((position++ == index ? action(Types{}) : void()), ...);
}

}  // namespace boxloss::BOXLOSS_TARGET
