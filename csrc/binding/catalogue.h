// Finds losses, building blocks and formats by name.
#pragma once

#include <string_view>

#include "binding/tensors.h"
#include "blocks/list.h"
#include "losses/list.h"

namespace boxloss {

struct LossEntry {
  std::string_view name;
  int columns, options;
  BOXLOSS_TARGET::Use use;
};

struct BlockEntry {
  std::string_view name;
  const int *inputs, *outputs;
};

template <class Entry, int kCount>
int index_of(const Entry (&entries)[kCount], std::string_view name) {
  for (int index = 0; index < kCount; ++index) {
    if (entries[index].name == name) return index;
  }
  throw py::value_error("boxloss kernel: unknown name " + std::string(name));
}

template <class>
struct LossTable;
template <class... L>
struct LossTable<BOXLOSS_TARGET::List<L...>> {
  static constexpr LossEntry kEntries[] = {
      {L::kName, L::Geometry::kColumns, sizeof(typename L::template Options<float>) / sizeof(float),
       L::kUse}...};
  static_assert(((sizeof(typename L::template Options<double>) <= sizeof(Formula::options)) &&
                 ...));
};

template <class>
struct BlockTable;
template <class... B>
struct BlockTable<BOXLOSS_TARGET::List<B...>> {
  static constexpr BlockEntry kEntries[] = {{B::kName, B::kInputs, B::kOutputs}...};
};

constexpr auto& kLossEntries = LossTable<BOXLOSS_TARGET::Losses>::kEntries;
constexpr auto& kBlockEntries = BlockTable<BOXLOSS_TARGET::Blocks>::kEntries;

inline Format format_named(std::string_view name) {
  // In the order of Format.
  static constexpr struct {
    std::string_view name;
  } kFormats[] = {{"cxcywha"}, {"cxcywhr"}, {"xyxy"}, {"xywh"}, {"cxcywh"}};
  return Format(index_of(kFormats, name));
}

// From the first fields of a boxloss LossSpec: name, options, fmt, similarity.
inline Formula formula_of(const py::tuple& spec, bool wide) {
  Formula formula{index_of(kLossEntries, spec[0].cast<std::string_view>()),
                  format_named(spec[2].cast<std::string_view>()),
                  spec[3].cast<bool>(),
                  {}};
  const py::tuple options = spec[1];
  require(int(options.size()) == kLossEntries[formula.index].options, "wrong number of options");
  for (size_t i = 0; i < options.size(); ++i) {
    const double value = options[i].cast<double>();
    if (wide) {
      formula.options.wide[i] = value;
    } else {
      formula.options.narrow[i] = float(value);
    }
  }
  return formula;
}

}  // namespace boxloss
