// Drives the label assigners, each as a fixed sequence of launches.
#include "assign/atss.h"
#include "assign/task_aligned.h"
#include "backend.h"
#include "cuda/search/search.h"

namespace boxloss::BOXLOSS_TARGET {
namespace {

template <class Step, class T>
constexpr int64_t rows_of(const Job<T>& job) {
  return Step::kByObject ? job.b_rows : job.a_rows;
}

template <class Step, class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(3))
    step_kernel(const __grid_constant__ Job<T> job) {
  const int64_t per_set = rows_of<Step>(job);
  for (auto rows = WarpRows::first_of(job.batches * per_set); rows.has_row(); rows.advance()) {
    const int64_t set = rows.row() / per_set;
    Step::run(job, set, rows.row() - set * per_set);
  }
}

template <class T>
class Engine {
 public:
  Engine(const AssignCall& call, int64_t stream) : job_(call), stream_(stream) {
    job_.reserve(object_runs_, call.batches * runs_in(call.b_rows));
    job_.reserve(anchor_runs_,
                 call.rule == AssignCall::kMaxIoU ? 0 : call.batches * runs_in(call.a_rows));
  }

  int64_t scratch_bytes() const { return job_.bytes; }

  void run() {
    check(cudaMemsetAsync(job_.scratch, 0, job_.zeroed_bytes, stream_of(stream_)),
          "clearing the scratch");
    launch_survey<T>({job_.formula, LocatedBy::kBox, job_.b, job_.batches, job_.b_rows,
                      object_runs_, true, job_},
                     stream_);
    if (job_.rule == AssignCall::kAtss) return run_atss(*this);
    if (job_.rule == AssignCall::kTaskAligned) return run_task_aligned(*this);
    search(Mode::kBest, object_runs_);
    if (job_.rescue < Lanes<T>::kInfinity) search(Mode::kRescue, object_runs_);
  }

  template <class Step>
  void step(Step) {
    launch(step_kernel<Step, T>, blocks_for_rows(job_.batches * rows_of<Step>(job_)), stream_,
           job_);
  }

  void claim_nearest() {
    survey_anchors(job_.a, LocatedBy::kCentre);
    launch_nearest(job_, anchor_runs_, stream_);
    search(Mode::kEvaluateClaims, nullptr);
  }

  void claim_aligned() {
    survey_anchors(job_.task_aligned.points, LocatedBy::kPoint);
    search(Mode::kClaim, anchor_runs_);
  }

  void settle_claims() { search(Mode::kSettle, object_runs_); }

 private:
  void survey_anchors(const Input& input, LocatedBy by) {
    launch_survey<T>({job_.formula, by, input, job_.batches, job_.a_rows, anchor_runs_}, stream_);
  }

  void search(Mode mode, const Bounds<Lanes<T>>* run_bounds) {
    Search<T> search(mode, job_, run_bounds);
    search.job = job_;
    launch_search(search, stream_);
  }

  Job<T> job_;
  int64_t stream_;
  Bounds<Lanes<T>>*object_runs_, *anchor_runs_;
};

}  // namespace

bool assign(const AssignCall& call, Launch on) {
  in_precision(on, [&](auto number) { Engine<decltype(number)>(call, on.queue).run(); });
  return false;
}

int64_t assign_scratch(const AssignCall& call, Launch on) {
  return in_precision(
      on, [&](auto number) { return Engine<decltype(number)>(call, 0).scratch_bytes(); });
}

}  // namespace boxloss::BOXLOSS_TARGET
