// Compares a tile of neighbouring boxes with only those boxes of another set that come near it.
#pragma once

#include "cpu/box_tile.h"
#include "cpu/ordered_sets.h"

namespace boxloss::BOXLOSS_TARGET {

constexpr int kNearRows = 32;  // that are compared at a time, so that their overlaps stay in cache

// Boxes with their per-box work done, and their bounds.
template <class Kind, class T>
class BoxStore {
 public:
  using V = Lanes<T>;

  explicit BoxStore(int64_t rows)
      : rows_(rows), tiles_(tile_count()), bounds_(tile_count() * (kTileRows / kFan)) {}

  int64_t tile_count() const { return divide_up<int64_t>(rows_, kTileRows); }
  const BoxTile<Kind, T>& tile_of(int64_t row) const { return tiles_[row / kTileRows]; }
  BoundsNode<T>& node_of(int64_t row) const { return bounds_[row / kFan]; }
  auto box(int64_t row) const { return tile_of(row).spread(row % kTileRows); }
  Bounds<V> bounds(int64_t row) const { return node_of(row).spread(row % kFan); }

  void read_tile(int64_t index, const OrderedRows& from, Format format) {
    const int64_t first = index * kTileRows;
    const int count = int(lesser<int64_t>(kTileRows, rows_ - first));
    Tile<T> columns;
    from.load(first, count, columns);
    BoxTile<Kind, T>& tile = tiles_[index];
    tile.read(columns, count, format);
    BOXLOSS_KEEP_LOOP
    for (int row = 0, end = divide_up(count, kFan) * kFan; row < end; row += V::kCount) {
      const int entry = row / V::kCount;
      node_of(first + row)
          .set(row % kFan, row < count ? bounds_of<Kind>(tile.boxes[entry], tile.extents[entry])
                                       : Bounds<V>::nowhere());
    }
  }

 private:
  int64_t rows_;
  Buffer<BoxTile<Kind, T>> tiles_;
  Buffer<BoundsNode<T>> bounds_;
};

// Which rows of a store to take: from `first` to `end`, those that meet `near`, and all that come
// before `unconditional`.
template <class T>
struct Selection {
  int64_t first, end;
  Bounds<Lanes<T>> near;
  int64_t unconditional = 0;
};

// A few boxes of a store, side by side.
template <class Kind, class T>
class NearBoxes {
 public:
  using V = Lanes<T>;

  BoxTile<Kind, T> tile;
  int64_t rows[kNearRows];

  explicit NearBoxes(const BoxStore<Kind, T>& store) : store_(store) {
    __builtin_memset(tile.fields, 0, kNearRows / V::kCount * sizeof tile.fields[0]);
    __builtin_memset(static_cast<void*>(tile.extents), 0,
                     kNearRows / V::kCount * sizeof tile.extents[0]);
    for (int64_t& row : rows) row = -1;
  }

  void add(int64_t row) {
    if (rows[tile.count] != row) tile.put(tile.count, store_.tile_of(row), row % kTileRows);
    rows[tile.count++] = row;
  }

  // Fills the tile with the selection's next rows that are `wanted`, in rising order, and moves
  // the selection past them. False if there are no more.
  template <class Wanted>
  bool take(Selection<T>& selection, Wanted wanted) {
    auto& [first, end, near, unconditional] = selection;
    tile.count = 0;
    for (int64_t base = first / kFan * kFan; base < end; base += kFan) {
      unsigned bits = store_.node_of(base).meeting(near);
      if (base < unconditional) bits |= (1u << lesser<int64_t>(kFan, unconditional - base)) - 1;
      for (; bits; bits &= bits - 1) {
        const int64_t row = base + __builtin_ctz(bits);
        if (row < first || row >= end || !wanted(row)) continue;
        add(row);
        if (tile.count < kNearRows) continue;
        first = row + 1;
        return true;
      }
    }
    first = end;
    return tile.count > 0;
  }

  bool take(Selection<T>& selection) {
    return take(selection, [](int64_t) { return true; });
  }

 private:
  const BoxStore<Kind, T>& store_;
};

// The overlaps of some near boxes with a tile, whose count is rounded up to whole registers.
template <class T>
struct alignas(64) Overlaps {
  T values[kNearRows][kTileRows];
  const int64_t* near_rows;
  int near_count, tile_count;

  BOXLOSS_INLINE Lanes<T> get(int near, int row) const {
    return quads::load_lanes(&values[near][row]);
  }
};

template <class Kind, class T>
class Sweep {
 public:
  using V = Lanes<T>;

  Sweep(const Formula& formula, AnyOverlapKernel kernel, const BoxStore<Kind, T>& store,
        Watch& watch)
      : near_(store), watch_(watch), formula_(formula), kernel_(OverlapKernel<Kind, T>(kernel)) {}

  // Reads the tile, and returns its bounds. It is filled up with boxes that have no area.
  Bounds<V> read(const OrderedRows& rows, int64_t place, int count) {
    Tile<T> columns;
    rows.load(place, count, columns);
    tile_.read(columns, divide_up(count, V::kCount) * V::kCount, formula_.format);
    Bounds<V> all = Bounds<V>::nowhere();
    BOXLOSS_KEEP_LOOP
    for (int entry = 0; entry < tile_.count / V::kCount; ++entry) {
      all = all.joined(bounds_of<Kind>(tile_.boxes[entry], tile_.extents[entry]));
    }
    return around_lanes(all);
  }

  // As NearBoxes::take, but false too once the call is to stop.
  template <class... Wanted>
  bool take(Selection<T>& selection, Wanted... wanted) {
    return near_.take(selection, wanted...) && (near_.tile.count < kNearRows || !watch_.stopped());
  }

  const Overlaps<T>& with_tile_as_a() { return compare(tile_, near_.tile, {1, kTileRows}); }
  const Overlaps<T>& with_tile_as_b() { return compare(near_.tile, tile_, {kTileRows, 1}); }

 private:
  const Overlaps<T>& compare(const BoxTile<Kind, T>& a, const BoxTile<Kind, T>& b, Steps steps) {
    kernel_(formula_, a, b, overlaps_.values[0], steps);
    overlaps_.near_rows = near_.rows;
    overlaps_.near_count = near_.tile.count;
    overlaps_.tile_count = tile_.count;
    return overlaps_;
  }

  NearBoxes<Kind, T> near_;
  Watch& watch_;
  const Formula& formula_;
  const OverlapKernel<Kind, T> kernel_;
  BoxTile<Kind, T> tile_;
  Overlaps<T> overlaps_;
};

}  // namespace boxloss::BOXLOSS_TARGET
