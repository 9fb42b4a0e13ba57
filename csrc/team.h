// The way to PyTorch's threads.
//
// An OpenMP runtime of our own would start a second pool, whose idle threads spin against torch's;
// on macOS it would abort. So none is linked, and the binding finds the one that torch has loaded.
#pragma once

namespace boxloss {

// GOMP_parallel, which the runtimes of GCC, LLVM and Intel all have. It calls work(argument) on
// each thread, the caller's included, and waits for them. Null if torch has no OpenMP.
inline void (*run_on_team)(void (*work)(void*), void* argument, unsigned threads, unsigned flags);

}  // namespace boxloss
