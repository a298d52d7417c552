// Tool calls beside `docker exec true`, interleaved in one run. It reports; it asserts no timing.
#include <algorithm>
#include <iostream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "backend/base/digest.h"
#include "backend/engine/removal.h"
#include "tests/support/daemon.h"

namespace glovebox::test {
namespace {

TEST_CASE("Latency with a container waiting") {
  client::Client& client = SharedDaemon().client();
  const Sandbox box(client, {{"file", Noise(10 << 10)}});
  const std::string name = "bench-" + RandomHex(12);
  const auto docker = [](std::vector<std::string> argv) {
    argv.insert(argv.begin(),
                {"/usr/bin/docker", "--host", RequiredVariable("GLOVEBOX_TEST_ENGINE")});
    REQUIRE(Must(RunProcess({argv})).status == 0);
  };
  const absl::Cleanup remove = [&] {
    RemoveConfirmed(RealEngine(), {engine::Kind::kContainer, name}).IgnoreError();
  };
  docker({"run", "--detach", "--name", name, "--network", "none", DevImage(), "sleep", "600"});

  const std::vector<std::pair<std::string, std::function<void()>>> rows = {
      {"docker exec true",
       [&] {
         docker({"exec", name, "true"});
       }},
      {"ReadFile, 10 KiB", [&] { REQUIRE(Must(box.Read("file")).size() == 10 << 10); }},
      {"Exec true", [&] { REQUIRE(Must(client.Exec(box.Command({"true"}))).exit_code() == 0); }},
  };
  const size_t rounds = FullRun() ? 101 : 21;
  std::vector<std::vector<double>> millis(rows.size());
  for (size_t round = 0; round < rounds; ++round) {
    absl::SleepFor(absl::Milliseconds(500));  // An agent's pace, at which the pool keeps up.
    for (size_t row = 0; row < rows.size(); ++row) {
      const absl::Time start = absl::Now();
      rows[row].second();
      millis[row].push_back(absl::ToDoubleMilliseconds(absl::Now() - start));
    }
  }
  std::cout << absl::StrFormat("%-18s %10s %10s %20s\n", "", "median ms", "worst ms",
                               "of docker exec");
  for (size_t row = 0; row < rows.size(); ++row) {
    std::sort(millis[row].begin(), millis[row].end());
    const double median = millis[row][rounds / 2];
    std::cout << absl::StrFormat("%-18s %10.2f %10.2f %20.3f\n", rows[row].first, median,
                                 millis[row].back(), median / millis[0][rounds / 2]);
  }
}

}  // namespace
}  // namespace glovebox::test
