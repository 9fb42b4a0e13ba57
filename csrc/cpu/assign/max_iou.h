// The two searches of max_iou, over tiles of neighbouring anchors.
#pragma once

#include "assign/max_iou.h"
#include "cpu/assign/engine.h"
#include "cpu/lane_ranking.h"

namespace boxloss::BOXLOSS_TARGET {

// The first and the last tile in which an object has its best overlap, so that the second search
// can skip the others. Each is the lower half of a maximum whose upper half is the overlap.
struct BestTiles {
  uint64_t last, complemented_first;

  void note(float overlap, uint32_t tile) {
    const uint64_t upper = uint64_t{bit_cast<uint32_t>(overlap)} << 32;
    atomic::raise(&last, upper | tile);
    atomic::raise(&complemented_first, upper | uint32_t(~tile));
  }

  bool include(uint32_t tile) const {
    return uint32_t(~complemented_first) <= tile && tile <= uint32_t(last);
  }
};

// What happens to the overlaps of one tile of anchors.
template <class T>
struct AnchorTile {
  using V = Lanes<T>;

  const Job<T>& job;
  int64_t set, index, first, first_object;
  int count;
  OrderedRows anchors;
  int32_t rescuers[kTileRows];  // the last object that takes each anchor as its best, or -1
  int rescued = 0;

  AnchorTile(const Job<T>& job, const OrderedSets<T>& sets, int64_t task, int64_t tiles)
      : job(job),
        set(task / tiles),
        index(task % tiles),
        first(index * kTileRows),
        first_object(set * job.b_rows),
        count(int(lesser<int64_t>(kTileRows, job.a_rows - first))),
        anchors(sets[set]) {
    for (int32_t& object : rescuers) object = -1;
  }

  int64_t row(int place) const { return set * job.a_rows + anchors[first + place]; }

  __attribute__((noinline)) void note_best(const Overlaps<T>& overlaps,
                                           BestTiles* best_tiles) const {
    for (int near = 0; near < overlaps.near_count; ++near) {
      V greatest = 0;
      for (int place = 0; place < count; place += V::kCount) {
        greatest =
            select(overlaps.get(near, place) > greatest, overlaps.get(near, place), greatest);
      }
      const T best = first_lane(greatest_lane(greatest));
      if (!may_rescue(job, best)) continue;
      note_overlap(job, overlaps.near_rows[near], best);
      best_tiles[overlaps.near_rows[near]].note(float(best), uint32_t(index));
    }
  }

  __attribute__((noinline)) void judge_all(const LaneRanking<T>& best) const {
    const Census census = job.census[set];
    for (int place = 0; place < count; ++place) {
      judge(job, census, row(place), best.value(place, 0), best.index(place, 0));
    }
  }

  // The near objects' best overlaps must be final.
  __attribute__((noinline)) void rescue(const Overlaps<T>& overlaps) {
    for (int near = 0; near < overlaps.near_count; ++near) {
      const V best = rescuing_overlap(job, overlaps.near_rows[near]);
      const int32_t object = int32_t(overlaps.near_rows[near] - first_object);
      for (int place = 0; place < count; place += V::kCount) {
        for_each_bit(native::lane_bits(overlaps.get(near, place) == best), [&](int lane) {
          rescued += rescuers[place + lane] < 0;
          rescuers[place + lane] = greater(rescuers[place + lane], object);
        });
      }
    }
  }

  void write_rescued() const {
    for (int place = 0; rescued && job.is_open(set) && place < count; ++place) {
      if (rescuers[place] >= 0) job.index[row(place)] = rescuers[place];
    }
  }
};

template <class Kind, class T>
void run_max_iou(Engine<Kind, T>& engine) {
  using V = Lanes<T>;
  const Job<T>& job = engine.job;
  const OrderedSets<T> sets(
      {job.a, job.formula, LocatedBy::kBox, job.batches, job.a_rows, 0, job.a_rows},
      job.culls ? job.b_rows : 0, engine.threads, engine.watch);
  const int64_t tiles = divide_up<int64_t>(job.a_rows, kTileRows);
  const bool rescues = job.rescue < V::kInfinity;
  const Buffer<BestTiles> best_tiles(job.batches * job.b_rows);
  __builtin_memset(best_tiles.data(), 0, job.batches * job.b_rows * sizeof(BestTiles));
  const auto reach = [&](Bounds<V> bounds) { return job.culls ? bounds : Bounds<V>::everywhere(); };

  run_tasks(job.batches * tiles, engine.threads, engine.watch, [&](int64_t task) {
    AnchorTile<T> tile(job, sets, task, tiles);
    Sweep<Kind, T> sweep(job.formula, engine.kernel, engine.objects, engine.watch);
    Selection<T> selection{tile.first_object, tile.first_object + job.b_rows,
                           reach(sweep.read(tile.anchors, tile.first, tile.count))};
    LaneRanking<T> best(1, tile.count);
    while (sweep.take(selection)) {
      const Overlaps<T>& overlaps = sweep.with_tile_as_a();
      best.offer(overlaps, tile.first_object);
      if (rescues) tile.note_best(overlaps, best_tiles.data());
      if (rescues && tiles == 1) tile.rescue(overlaps);  // no other tile can do better
    }
    best.finish();
    tile.judge_all(best);
    tile.write_rescued();
  });
  if (!rescues || tiles == 1) return;

  run_tasks(job.batches * tiles, engine.threads, engine.watch, [&](int64_t task) {
    AnchorTile<T> tile(job, sets, task, tiles);
    if (!job.is_open(tile.set)) return;
    Sweep<Kind, T> sweep(job.formula, engine.kernel, engine.objects, engine.watch);
    const Bounds<V> near = reach(sweep.read(tile.anchors, tile.first, tile.count));
    const auto wanted = [&](int64_t row) { return best_tiles[row].include(uint32_t(tile.index)); };
    // The last object wins, so the search goes backwards, and ends once all anchors are taken.
    for (int64_t end = job.b_rows; end > 0 && tile.rescued < tile.count; end -= kTileRows) {
      Selection<T> selection{tile.first_object + greater<int64_t>(end - kTileRows, 0),
                             tile.first_object + end, near};
      while (sweep.take(selection, wanted)) tile.rescue(sweep.with_tile_as_a());
    }
    tile.write_rescued();
  });
}

}  // namespace boxloss::BOXLOSS_TARGET
