// One float32 loss with both gradients, outside Python, for a processor that has to be emulated.
// Usage: run_backend LOSS ROWS COLUMNS OPTIONS... < pred, target > losses, gradients
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "backend.h"

int main(int count, char** arguments) {
  using namespace boxloss;
  const int rows = std::atoi(arguments[2]), columns = std::atoi(arguments[3]);
  std::vector<float> in(2 * rows * columns), out(rows + in.size());
  if (std::fread(in.data(), sizeof(float), in.size(), stdin) != in.size()) return 1;

  PairCall call{};
  call.formula.index = std::atoi(arguments[1]);
  for (int i = 4; i < count; ++i) call.formula.options.narrow[i - 4] = std::atof(arguments[i]);
  call.rows = rows;
  call.pred = call.target = {in.data(), DType::kFloat32, columns, 1, 1, {rows}, {columns}};
  call.target.data = &in[rows * columns];
  call.divisor = {Divisor::kNumber, {}, nullptr, 1};
  call.loss.data = out.data();
  call.grad_pred.data = &out[rows];
  call.grad_target.data = &out[rows + rows * columns];
  baseline::pairs(call, {false, 1});
  return std::fwrite(out.data(), sizeof(float), out.size(), stdout) != out.size();
}
