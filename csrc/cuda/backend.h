// The CUDA backend's entry points, for T = float and double. Each group of kernels has a source
// file of its own, so that they compile side by side.
#pragma once

#include "call.h"

namespace boxloss::cuda {

template <class T>
ForwardResult forward(const ForwardCall& call, int64_t stream);
template <class T>
void backward(const BackwardCall& call, int64_t stream);
template <class T>
void block(const BlockCall& call, int64_t stream);
template <class T>
void pairwise(const MatrixCall& call, int64_t stream);
template <class T>
void top_overlaps(const MatrixCall& call, int64_t stream);

int64_t forward_scratch(int64_t rows);
int64_t top_scratch(int64_t batches, int64_t a_rows, int64_t b_rows, int64_t k);

}  // namespace boxloss::cuda
