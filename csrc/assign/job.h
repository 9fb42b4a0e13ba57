// An assignment in progress: its settings in the type of the arithmetic, and its scratch.
//
// Each backend has its own searches. All that follows from their findings is written once, in the
// files beside this one. A step there is a struct whose run(job, set, row) is called for every
// anchor or for every object, in any order and from any thread.
#pragma once

#include "assign/call.h"
#include "assign/power.h"
#include "atomics.h"
#include "ranking.h"
#include "search.h"

namespace boxloss::BOXLOSS_TARGET {

// What is known of one set's objects.
struct Census {
  uint32_t from_first;  // the rows from the first sound object to the end, or 0 without one
  uint32_t faulty;      // whether one is neither sound nor padding, or has no valid label
};

template <class T>
struct Job : AssignCall {
  using V = Lanes<T>;
  using Claims = Ranking<T, int32_t>;

  T* quality;
  T lowest, positive, negative, rescue, min_side;
  bool culls;
  Power<T> alpha, beta;

  Census* census;               // by set
  typename V::Word* best_bits;  // by object: its best overlap above 0, whose bits order as it does
  uint32_t* last_link;          // by object: 1 + the last claim on a point that it has won, or 0
  uint32_t* earlier_link;       // by claim: the same for the one before
  T *claim_values, *kept_values;
  int32_t *claim_rows, *kept_rows;
  int64_t zeroed_bytes = 0, bytes = 0;  // the scratch starts with what must be zero

  Job() = default;
  explicit Job(const AssignCall& call)
      : AssignCall(call),
        quality(static_cast<T*>(values.data)),
        lowest(T(MetricFacts(formula).lowest)),
        positive(T(max_iou.positive)),
        negative(T(max_iou.negative)),
        rescue(T(max_iou.rescue)),
        min_side(T(task_aligned.min_side)),
        culls(MetricFacts(formula).zero_when_apart),
        alpha(task_aligned.alpha),
        beta(task_aligned.beta) {
    const int64_t objects = batches * b_rows, linked = rule == kTaskAligned ? objects : 0;
    reserve(census, batches);
    reserve(best_bits, rule == kMaxIoU ? objects : 0);
    reserve(last_link, linked);
    zeroed_bytes = bytes;
    reserve(earlier_link, linked * claims());
    reserve(claim_values, objects * claims());
    reserve(claim_rows, objects * claims());
    reserve(kept_values, linked * task_aligned.keep);
    reserve(kept_rows, linked * task_aligned.keep);
  }

  template <class Element>
  void reserve(Element*& array, int64_t count) {
    array = reinterpret_cast<Element*>(reinterpret_cast<uintptr_t>(scratch) + bytes);
    bytes += divide_up<int64_t>(count * sizeof(Element), 32) * 32;
  }

  BOXLOSS_INLINE int64_t first_claim(int64_t set, int64_t object) const {
    return (set * b_rows + object) * claims();
  }

  BOXLOSS_INLINE Claims claims_from(int64_t first, int64_t count) const {
    return Claims(claim_values + first, claim_rows + first, count);
  }

  // Whether the set's result is still open: it has a sound object, and no faulty one.
  BOXLOSS_INLINE bool is_open(int64_t set) const {
    return census[set].from_first && !census[set].faulty;
  }

  // An object's class, or -1 if its label names none.
  BOXLOSS_INLINE int class_of(int64_t set, int64_t object) const {
    const Input& labels = task_aligned.labels;
    const T label =
        read_element<T>(labels.data, labels.dtype, row_offset(labels, set * b_rows + object));
    const bool valid =
        label >= 0 && label < T(task_aligned.scores.columns) && T(int(label)) == label;
    return valid ? int(label) : -1;
  }

  // Enters an object that is not padding in the census.
  BOXLOSS_INLINE void count_in(int64_t set, int64_t object, bool sound) const {
    if (sound && (rule != kTaskAligned || class_of(set, object) >= 0)) {
      atomic::raise(&census[set].from_first, uint32_t(b_rows - object));
    } else {
      atomic::raise(&census[set].faulty, 1u);
    }
  }
};

// As for a loss's target.
template <class Kind, class Box>
BOXLOSS_INLINE auto is_padding(const Box& object, Format format) {
  const auto values = Kind::relate(object, object, format);
  using Mask = decltype(Kind::defects(values).padding);
  return Kind::may_be_degenerate(values) ? Kind::defects(values).padding : Mask{};
}

// Gives an anchor the result that it has unless an object claims it.
struct Unclaimed {
  static constexpr bool kByObject = false;

  template <class T>
  static BOXLOSS_INLINE void run(const Job<T>& job, int64_t set, int64_t anchor) {
    const bool faulty = job.census[set].faulty;
    job.index[set * job.a_rows + anchor] = faulty ? kIgnored : kBackground;
    job.quality[set * job.a_rows + anchor] = faulty ? Lanes<T>::kNaN : 0;
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
