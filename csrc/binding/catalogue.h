// Finds losses, their options, building blocks and formats by name.
#pragma once

#include <string_view>

#include "binding/tensors.h"
#include "blocks/list.h"
#include "losses/list.h"

namespace boxloss {

using BOXLOSS_TARGET::List;

template <class Item, class... Items>
constexpr int index_of(List<Items...>) {
  int index = 0;
  ((!std::is_same_v<Item, Items> && ++index) && ...);
  return index;
}

// Calls action(item, its index) for the list's item of that name.
template <class... Items, class Action>
void visit_named(List<Items...>, std::string_view name, Action action) {
  int index = 0;
  const bool found = ((name == Items::kName ? (action(Items{}, index), true) : !++index) || ...);
  if (!found) throw py::value_error("boxloss has no kernel named " + std::string(name));
}

template <class Kind>
Format format_named(std::string_view name) {
  for (Format format = 0; format < Format(std::size(Kind::kFormats)); ++format) {
    if (name == Kind::kFormats[format]) return format;
  }
  throw py::value_error("boxloss has no kernel for the format " + std::string(name));
}

inline py::list option_names(const char* listed) {
  return py::str(listed).attr("replace")(",", " ").attr("split")();
}

// A loss or metric with its settings and precision. Python makes one and keeps it for later calls.
struct Settings {
  Formula formula;
  bool wide, pairwise;
  int columns;

  Settings(std::string_view name, std::string_view format, bool similarity, const py::dict& options,
           bool wide, bool rounded)
      : wide(wide) {
    const char* listed = nullptr;
    visit_named(BOXLOSS_TARGET::Losses{}, name, [&](auto loss, int index) {
      using Kind = typename decltype(loss)::Kind;
      static_assert(sizeof(typename decltype(loss)::template Options<double>) <=
                    sizeof formula.options);
      formula = {index,
                 index_of<Kind>(BOXLOSS_TARGET::Kinds{}),
                 format_named<Kind>(format),
                 similarity,
                 rounded,
                 {}};
      pairwise = loss.kPairwise, columns = Kind::kColumns, listed = loss.kOptionNames;
    });
    const py::list names = option_names(listed);
    require(names.size() == options.size(), "wrong number of options");
    for (size_t i = 0; i < names.size(); ++i) {
      const double value = options[names[i]].cast<double>();
      if (wide) {
        formula.options.wide[i] = value;
      } else {
        formula.options.narrow[i] = float(value);
      }
    }
  }
};

// What the tests hold boxloss/_core/table.py against.
template <class... L>
py::dict describe_losses(List<L...>) {
  using namespace py::literals;
  py::dict losses;
  const auto describe = [&](const char* name, const char* kind, const char* options, bool pairwise,
                            double lowest, bool regrows) {
    losses[name] = py::dict("kind"_a = kind, "options"_a = option_names(options),
                            "pairwise"_a = pairwise, "lowest"_a = lowest, "regrows"_a = regrows);
  };
  (describe(L::kName, L::Kind::kName, L::kOptionNames, L::kPairwise, L::kLowest,
            L::kReadsPredSides),
   ...);
  return losses;
}

}  // namespace boxloss
