// The bounds of each run of rows, by which a search skips whole runs, and the objects' census.
#include "cuda/search/warp.h"

namespace boxloss::BOXLOSS_TARGET {
namespace {

template <class Kind, class T>
BOXLOSS_INLINE Bounds<Lanes<T>> survey_row(const Survey<T>& survey, int64_t set, int64_t row) {
  using V = Lanes<T>;
  const Format format = survey.formula.format;
  const SetReader reader(survey.input, set * survey.rows);
  if (survey.by == LocatedBy::kPoint) return reader.point<Kind, T>(survey.input, row).bounds();
  const auto box = reader.box<Kind, T>(survey.input, row, format);
  if (survey.by == LocatedBy::kCentre)
    return Place<V>::template of_centre<Kind>(box, format).bounds();
  if (survey.takes_census) {
    if (!is_padding<Kind>(box, format)) survey.job.count_in(set, row, is_sound<Kind>(box));
    if (!is_sound<Kind>(box)) return Bounds<V>::nowhere();
  }
  return bounds_of<Kind>(box, Kind::extent(box, format));
}

template <class Kind, class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(3))
    survey_kernel(const __grid_constant__ Survey<T> survey) {
  const int64_t runs = runs_in(survey.rows);
  for (int64_t run = warp_index(); run < survey.sets * runs; run += warp_count()) {
    const int64_t set = run / runs, row = (run - set * runs) * kWarp + lane();
    const auto all = around_warp(row < survey.rows ? survey_row<Kind>(survey, set, row)
                                                   : Bounds<Lanes<T>>::nowhere());
    if (lane() == 0) survey.run_bounds[run] = all;
  }
}

}  // namespace

template <class T>
void launch_survey(const Survey<T>& survey, int64_t stream) {
  visit(Kinds{}, survey.formula.kind, [&](auto kind) {
    launch(survey_kernel<decltype(kind), T>, blocks_for_warps(survey.sets * runs_in(survey.rows)),
           stream, survey);
  });
}

template void launch_survey(const Survey<float>&, int64_t);
template void launch_survey(const Survey<double>&, int64_t);

}  // namespace boxloss::BOXLOSS_TARGET
