#include "tests/bench/figures.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/time/clock.h"
#include "tests/support/check.h"

namespace glovebox::test {

double Samples::Quantile(double share) const {
  std::vector<double> sorted = values;
  std::sort(sorted.begin(), sorted.end());
  return sorted.at(static_cast<size_t>(std::ceil(share * static_cast<double>(sorted.size()))) - 1);
}

double Millis(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

std::vector<Samples> Interleave(int rounds, absl::Duration pause,
                                const std::vector<Contender>& contenders) {
  std::vector<Samples> all(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      absl::SleepFor(FullRun() ? pause : pause / 5);
      all[i].name = contenders[i].name;
      all[i].values.push_back(Millis(contenders[i].work));
      contenders[i].then();
    }
  }
  return all;
}

void Report(const Samples& ours, const Samples& baseline, const std::optional<Target>& target,
            const char* unit) {
  nlohmann::ordered_json row = {{"work", ours.name},
                                {"unit", unit},
                                {"samples", ours.values.size()},
                                {"median", ours.Median()},
                                {"p99", ours.Quantile(0.99)}};
  const double base = baseline.values.empty() ? 0 : baseline.Median();
  if (base != 0) {
    row.update(
        {{"baseline", baseline.name}, {"baseline_median", base}, {"ratio", ours.Median() / base}});
  }
  if (target) {
    const double most = target->times * base + target->plus;
    row.update({{"target", target->text}, {"most", most}, {"met", ours.Median() <= most}});
  }
  std::cout << row << std::endl;
  if (const char* path = std::getenv("GLOVEBOX_BENCH_FILE"))
    REQUIRE(std::ofstream(path, std::ios::app) << row << std::endl);
}

}  // namespace glovebox::test
