// Runs a job: for each tile, an optional opening step, a pass for each axis, and an optional
// closing step. Only the first of these reads the source, and only the last writes the result.
//
// A job has a `source`, a `sink`, and the members of `PlainJob`.
#pragma once

#include "core/cpu/jobs/tensor_io.h"
#include "core/cpu/relayout/dense_source.h"
#include "core/cpu/separable/along.h"
#include "core/cpu/separable/direct.h"
#include "core/cpu/separable/elementwise.h"
#include "core/cpu/separable/permute.h"
#include "core/cpu/separable/reduce.h"
#include "core/cpu/separable/spread.h"
#include "core/cpu/separable/tiles.h"
#include "core/cpu/separable/turn.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <class Source, class Sink>
struct PlainJob {
  using State = typename Sink::State;
  Source source;
  Sink sink;

  explicit PlainJob(const Problem& problem) : source(problem), sink(problem) {}

  // Whether passes are compiled that touch the tensors themselves. Rare jobs store
  // through `close` instead, which halves their build time.
  static constexpr bool kReadsTensor = true;
  static constexpr bool kWritesTensor = !kIsRareJob<State>;
  bool opens() const { return false; }
  bool closes() const { return !kWritesTensor; }

  // Copies the tile's source, which is also how a pass is kept off the ends of the tensor.
  void open(const TileCursor& tile, const Box& box, Scratch<State> scratch) const {
    open_with(tile, box, scratch, [](const State& state) FASTPOOL_INLINE_LAMBDA { return state; });
  }

  template <class Map>
  void open_with(const TileCursor& tile, const Box& box, Scratch<State> scratch, Map map) const {
    map_elements<kLanes<State>>(
        tile.source(), box,
        [=, source = source](int64_t from, int64_t to, int64_t count) FASTPOOL_INLINE_LAMBDA {
          scratch.store(to, map(source.load_within(from, count)), count);
        });
  }

  void close(const TileCursor& tile, const Box& box, Scratch<State> scratch, Sink to_tile) const {
    map_elements<kLanes<State>>(
        box, tile.result(), [=](int64_t from, int64_t to, int64_t count) FASTPOOL_INLINE_LAMBDA {
          to_tile.store(to, scratch.load(from), count);
        });
  }
};

template <class Codec>
using CodecJob = PlainJob<TensorSource<Codec>, TensorSink<Codec>>;

template <Direction kTo, class Job>
class Pipeline {
  using State = typename Job::State;

 public:
  Pipeline(const Problem& problem, const PassPlan& plan)
      : job_(problem),
        plan_(plan),
        source_(problem, kMargin<State>),
        is_staged_((problem.strides != nullptr && !plan.is_in_place) || changes_source(problem)) {
    if (!is_staged_) job_.source.move_to(problem.source, 0, source_.view().reach());
    job_.source.aim_ahead(plan.stream.size, plan.stream.stride);
  }

  void run(const TileCursor& tile) {
    Box from = tile.source();
    if (is_staged_ && volume(from.size) > 0) {
      job_.source.move_to(source_.holding_box(from), from.at, from.end() + kMargin<State>);
    }
    bool from_tensor = !job_.opens() && stays_in_tensor(tile);
    Scratch<State> scratch;
    if (!from_tensor) {
      from = Box::dense(from.size);
      scratch = stages_[1].with_room(volume(from.size));
      if (volume(from.size) > 0) job_.open(tile, from, scratch);
    }
    const int steps = plan_.is_direct ? 1 : plan_.pass_count;
    for (int i = 0; i < steps; ++i) {
      const Pass& pass = plan_.passes[i];
      const auto pass_to = [&](const Box& to, const auto& sink) {
        if (volume(to.size) == 0) return;
        if constexpr (Job::kReadsTensor) {
          if (from_tensor) return run_pass(pass, tile, from, job_.source, to, sink);
        }
        run_pass(pass, tile, from, scratch, to, sink);
      };
      if constexpr (Job::kWritesTensor) {
        if (i + 1 == steps && !job_.closes()) return pass_to(tile.result(), sink_for(tile));
      }
      const Extent size = size_after(pass, tile, from);
      const Box to = Box::dense(size);
      const Scratch<State> next = stages_[i % 2].with_room(volume(size));
      pass_to(to, next);
      from = to;
      scratch = next;
      from_tensor = false;
    }
    job_.close(tile, from, scratch, sink_for(tile));
  }

 private:
  // A plain max and a routed gradient end with the width, and have nothing to do after it.
  static constexpr bool kEndsWithWidth =
      kRoutes<State> || (State::kIs.idempotent && !State::kIs.coded);
  template <class Sink>
  static constexpr bool kMayBeWidth = !(Sink::kIsScratch && Job::kWritesTensor && kEndsWithWidth);

  Extent size_after(const Pass& pass, const TileCursor& tile, const Box& from) const {
    if (plan_.is_direct) return tile.result().size;
    Extent size = from.size;
    size[dim_of(pass.axis)] = tile.result().size[dim_of(pass.axis)];
    return size;
  }

  // Whether the first pass can read the tensor itself.
  bool stays_in_tensor(const TileCursor& tile) const {
    const Box& box = tile.source();
    if (volume(box.size) == 0) return false;
    // A copy of the source has margins, but winners are always read from their own, dense tensor.
    if (plan_.is_direct || (is_staged_ && !kRoutes<State>)) return true;
    const int64_t reach = kRoutes<State> ? volume(plan_.source.size) : source_.view().reach();
    if (box.at >= kMargin<State> && box.end() + kMargin<State> <= reach) return true;
    const Pass& pass = plan_.passes[0];
    if (pass.method != Choice::kAcross) return pass.method == Choice::kReduce;
    const int dim = dim_of(pass.axis);
    Box read = box;
    read.size[dim] = tile.table(pass.axis).sources_read;
    if (read.end() + kLanes<State> <= reach) return true;
    const Extent size = size_after(pass, tile, box);
    const bool to_tensor = plan_.pass_count == 1 && !job_.closes();
    return Sweep(box, to_tensor ? tile.result() : Box::dense(size), dim).width() >= kLanes<State>;
  }

  // What runs over the end of a row is overwritten later, if the rest of the tile lies there.
  auto sink_for(const TileCursor& tile) const {
    auto sink = job_.sink;
    const Box& box = tile.result();
    sink.spill_limit = box.is_dense() ? box.end() - kLanes<State> : kNeverSpill;
    return sink;
  }

  template <class Source, class Sink>
  void run_pass(const Pass& pass, const TileCursor& tile, const Box& from, const Source& source,
                const Box& to, Sink sink) {
    if (plan_.is_direct) return direct(source, sink, tile, from, to);
    const Table& table = tile.table(pass.axis);
    const Sweep sweep(from, to, dim_of(pass.axis));
    if (!sweep.ascends()) sink.spill_limit = kNeverSpill;
    sweep.for_each([&](const Lines& lines) {
      if (pass.method == Choice::kAcross) {
        return across_or_slide(pass.slides, source, sink, table, lines, buffers_.folding);
      }
      if constexpr (kVectorShape<State>.permute()) {
        if (pass.method == Choice::kPermute) return permute<kTo>(source, sink, table, lines);
      }
      if constexpr (kMayBeWidth<Sink>) {
        if (pass.method == Choice::kAlong) return along<kTo>(source, sink, table, lines);
        if constexpr (State::kIs.merging) {
          if (pass.method == Choice::kTurn) {
            return turn(pass.slides, source, sink, table, lines, buffers_);
          }
          if constexpr (kTo == Direction::kForward) {
            if (pass.method == Choice::kReduce) return reduce(source, sink, table, lines);
          } else {
            if (pass.method == Choice::kSpread) return spread(source, sink, table, lines);
          }
        }
      }
      throw_unsupported("this pass");
    });
  }

  Job job_;
  const PassPlan& plan_;
  DenseSource source_;
  bool is_staged_;
  std::array<Buffer<State>, 2> stages_;
  TurnBuffers<State> buffers_;
};

template <Direction kTo, class Job>
void run_job(const Problem& problem, const PassPlan& plan) {
  constexpr VectorShape kVectors = kVectorShape<typename Job::State>;
  if (plan.vectors != kVectors) throw_unsupported("the vectors of this plan");
  share_out(volume(plan.tiles), plan.tiles_per_thread, [&](Shares& shares) {
    Pipeline<kTo, Job> pipeline(problem, plan);
    TileCursor tile(problem, plan, kVectors, shares);
    while (tile.advance()) {
      pipeline.run(tile);
      if (problem.hooks != nullptr) tile.report_written();
    }
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
