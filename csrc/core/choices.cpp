#include "core/choices.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "core/base/unsupported.h"

namespace fastpool {
namespace {

enum class On : uint8_t { kCpu, kCuda, kBoth };

struct Entry {
  const char* name;
  On devices;
};

constexpr std::array kEntries{
    Entry{"in_place", On::kBoth},     Entry{"copy", On::kCpu},
    Entry{"gathered_taps", On::kCpu}, Entry{"planes_as_channels", On::kCpu},
    Entry{"segments", On::kCpu},      Entry{"passes", On::kCpu},
    Entry{"direct", On::kCpu},        Entry{"across", On::kCpu},
    Entry{"along", On::kCpu},         Entry{"permute", On::kCpu},
    Entry{"turn", On::kCpu},          Entry{"slide", On::kCpu},
    Entry{"scatter", On::kCpu},       Entry{"scalar", On::kCpu},
    Entry{"strips", On::kBoth},       Entry{"reduce", On::kBoth},
    Entry{"spread", On::kBoth},       Entry{"cells", On::kBoth},
    Entry{"anywhere", On::kBoth},     Entry{"tiles", On::kCuda},
    Entry{"stencil", On::kCuda},      Entry{"general", On::kCuda},
};
static_assert(kEntries.size() == std::to_underlying(Choice::kCount));

// A bit for each choice.
using ChoiceSet = uint32_t;
static_assert(kEntries.size() <= 8 * sizeof(ChoiceSet));
std::atomic<ChoiceSet> forced_choices = 0, avoided_choices = 0;

bool holds(const std::atomic<ChoiceSet>& set, Choice choice) {
  return (set.load(std::memory_order_relaxed) >> std::to_underlying(choice) & 1) != 0;
}

ChoiceSet set_of(const std::vector<std::string>& names) {
  ChoiceSet set = 0;
  for (const std::string& name : names) {
    const auto* const entry = std::ranges::find(kEntries, name, &Entry::name);
    if (entry == kEntries.end()) throw std::invalid_argument("no planner has a choice " + name);
    set |= ChoiceSet{1} << (entry - kEntries.begin());
  }
  return set;
}

std::atomic<bool> recording = false;
std::mutex plans_mutex;
std::vector<std::string> plans;

}  // namespace

const char* name_of(Choice choice) {
  return kEntries.at(std::to_underlying(choice)).name;
}

bool is_forced(Choice choice) {
  return holds(forced_choices, choice);
}

Choice choose(std::initializer_list<Option> options) {
  for (const Option& option : options) {
    if (is_forced(option.choice) && option.fit() != Fit::kImpossible) return option.choice;
  }
  std::optional<Choice> last_possible;
  for (const Option& option : options) {
    const Fit fit = option.fit();
    const bool avoided = holds(avoided_choices, option.choice);
    if (fit == Fit::kBest && !avoided) return option.choice;
    if (fit != Fit::kImpossible && !(avoided && last_possible)) last_possible = option.choice;
  }
  if (!last_possible) throw_unsupported("this problem");
  return *last_possible;
}

bool takes(Choice choice, Fit fit) {
  if (is_forced(choice)) return fit != Fit::kImpossible;
  return fit == Fit::kBest && !holds(avoided_choices, choice);
}

void record_plan(c10::function_ref<std::string()> describe) {
  if (!recording.load(std::memory_order_relaxed)) return;
  std::string plan = describe();
  const std::scoped_lock lock(plans_mutex);
  if (!std::ranges::contains(plans, plan)) plans.push_back(std::move(plan));
}

std::vector<std::string> choice_names(bool on_cuda) {
  std::vector<std::string> names;
  for (const Entry& entry : kEntries) {
    if (entry.devices != (on_cuda ? On::kCpu : On::kCuda)) names.emplace_back(entry.name);
  }
  return names;
}

void steer_planners(const std::vector<std::string>& forced,
                    const std::vector<std::string>& avoided) {
  const ChoiceSet avoided_set = set_of(avoided);
  forced_choices = set_of(forced);
  avoided_choices = avoided_set;
}

void start_recording_plans() {
  recording = true;
}

std::vector<std::string> stop_recording_plans() {
  recording = false;
  const std::scoped_lock lock(plans_mutex);
  return std::exchange(plans, {});
}

}  // namespace fastpool
