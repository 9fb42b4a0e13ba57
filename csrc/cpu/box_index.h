// Some boxes of one set, with their per-box work done, under a tree of their bounds. Only the
// reading knows their kind, so a search is compiled once for all kinds.
#pragma once

#include "cpu/cell_order.h"
#include "cpu/denormals.h"
#include "geometry/kinds.h"
#include "math/storage.h"
#include "reach.h"

namespace boxloss::BOXLOSS_TARGET {

// One set of a batch. Its rows lie one stride apart.
class SetView {
 public:
  SetView(const Input& input, int64_t first_row)
      : input_(input), start_(input.columns ? row_offset(input, first_row) : 0) {}

  // Calls action(at), where at(row, column) is an element in its own type.
  template <class Types, class Action>
  void visit_elements(Types types, Action action) const {
    visit(types, int(input_.dtype), [&](auto element) {
      const auto* data = static_cast<const decltype(element)*>(input_.data) + start_;
      const int64_t stride = input_.stride[0], column_stride = input_.column_stride;
      action([=](int64_t row, int column) { return data[row * stride + column * column_stride]; });
    });
  }

  // Writes column c of rows[i] to to[c * kFan + i].
  template <class T>
  __attribute__((noinline)) void gather(const uint32_t* rows, int count, T* to) const {
    visit_elements(ElementTypes{}, [&](auto at) {
      for (int column = 0; column < input_.columns; ++column) {
        for (int i = 0; i < count; ++i) to[column * kFan + i] = T(at(rows[i], column));
      }
    });
  }

 private:
  const Input& input_;
  int64_t start_;
};

// Reads the boxes of one leaf.
template <class T>
class LeafReader {
 public:
  using V = Lanes<T>;

  template <class Kind>
  static LeafReader of(Format format) {
    return {prepare<Kind>, sizeof(typename Kind::template Box<V>) / sizeof(V), format};
  }

  // `boxes` takes `fields` registers for each register's worth of boxes, and may be null.
  void read(const SetView& set, const uint32_t* rows, int count, V* boxes,
            BoundsNode<T>& bounds) const {
    T columns[kMaxColumns * kFan];
    if (count < kFan) __builtin_memset(columns, 0, sizeof columns);  // padding
    set.gather(rows, count, columns);
    const Denormals kept(Denormals::kKeep);
    prepare_leaf(columns, format, boxes, bounds);
  }

  void (*prepare_leaf)(const T* columns, Format, V* boxes, BoundsNode<T>&);
  int fields;
  Format format;

 private:
  template <class Kind>
  __attribute__((flatten)) static void prepare(const T* columns, Format format, V* boxes,
                                               BoundsNode<T>& bounds) {
    auto* to = reinterpret_cast<typename Kind::template Box<V>*>(boxes);
    BOXLOSS_KEEP_LOOP
    for (int first = 0; first < kFan; first += V::kCount) {
      V row[Kind::kColumns];
      BOXLOSS_UNROLL
      for (int i = 0; i < Kind::kColumns; ++i)
        row[i] = quads::load_lanes(columns + i * kFan + first);
      auto box = Kind::read(row, format);
      if (to) to[first / V::kCount] = box;
      bounds.set(first, sound_bounds<Kind>(box, format));
    }
  }
};

template <class T>
class BoxIndex {
 public:
  using V = Lanes<T>;
  using Node = BoundsNode<T>;

  BoxIndex(const LeafReader<T>& reader, uint32_t capacity)
      : reader_(reader),
        nodes_(BoundsTree<T>::nodes_for(capacity)),
        boxes_(divide_up<int64_t>(capacity, kFan) * (kFan / V::kCount) * reader.fields),
        tree_(nodes_.data(), capacity) {}

  // Writes to order[place] which of `rows` should go there, so that neighbours are near. `order`
  // may be `rows` itself.
  void order_by_cell(const SetView& set, const uint32_t* rows, uint32_t count,
                     uint32_t* order) const {
    const auto read = [&](int64_t first, Node& node) {
      reader_.read(set, rows + first, int(lesser<int64_t>(kFan, count - first)), nullptr, node);
    };
    CellGrid<T>(count, read).sort(count, read, order);
  }

  // Puts rows[place] in each place. adjust(bounds) may change where a box is searched for.
  template <class Adjust>
  void fill(const SetView& set, const uint32_t* rows, uint32_t count, Adjust adjust) {
    tree_ = BoundsTree<T>(nodes_.data(), count);
    for (uint32_t first = 0; first < count; first += kFan) {
      Node& leaf = tree_.leaf(first / kFan);
      reader_.read(set, rows + first, lesser<uint32_t>(kFan, count - first), boxes_at(first), leaf);
      for (int i = 0; i < kFan; i += V::kCount) leaf.set(i, adjust(leaf.get(i)));
    }
    tree_.finish();
  }

  const BoundsTree<T>& tree() const { return tree_; }

  // The fields of the Box whose lanes hold this place.
  V* boxes_at(uint64_t place) const { return &boxes_[place / V::kCount * reader_.fields]; }

  // Calls action(first place, its bits) for each register of a leaf that has any of `bits`.
  template <class Action>
  static BOXLOSS_INLINE void for_each_register(int64_t first, unsigned bits, Action action) {
    BOXLOSS_KEEP_LOOP
    for (; bits; first += V::kCount, bits >>= V::kCount) {
      if (const unsigned own = bits & ((1u << V::kCount) - 1)) action(first, own);
    }
  }

 private:
  const LeafReader<T>& reader_;
  Buffer<Node> nodes_;
  Buffer<V> boxes_;
  BoundsTree<T> tree_;
};

}  // namespace boxloss::BOXLOSS_TARGET
