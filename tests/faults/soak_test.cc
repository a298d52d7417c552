// A long run on one daemon, which must end no larger than it was once warm.
#include <future>
#include <iostream>

#include "absl/time/clock.h"
#include "tests/support/daemon.h"
#include "tests/support/processes.h"

namespace glovebox::test {
namespace {

constexpr int kClients = 16;
constexpr int kRounds = 5;
constexpr int kSessionsInRound = 40;
constexpr int kCommandsInSession = 25;

absl::Status UseSession(client::Client& client, const GitRepo& repo) {
  GB_ASSIGN_OR_RETURN(const auto session, CreateFromRepository(client, {repo.path()}, {}));
  for (int i = 0; i < kCommandsInSession; ++i) {
    v1::ExecRequest request;
    request.set_session_id(session.session_id());
    for (const char* word :
         {"sh", "-c", "echo line >> log; wc -l < log; head -c 50000 /dev/zero >&2"})
      request.add_argv(word);
    if (i % 3 == 0) request.set_request_id(absl::StrCat(i));
    GB_ASSIGN_OR_RETURN(const v1::ExecResponse result,
                        i % 2 == 0 ? client.Exec(request) : client.ExecStream(request, {}));
    if (result.stdout() != absl::StrCat(i + 1, "\n")) return absl::DataLossError(result.stdout());
  }
  v1::GetDiffRequest diff;
  diff.set_session_id(session.session_id());
  GB_RETURN_IF_ERROR(client.GetDiff(diff).status());
  return client.CloseSession(session.session_id()).status();
}

TEST_CASE(
    "5,000 commands in 200 sessions from 16 clients leave memory, descriptors and threads flat",
    "[soak]") {
  const Daemon daemon({.more = "[limits]\nmemory = '128M'"});
  const GitRepo repo;
  std::vector<std::array<int64_t, 3>> sizes;
  for (int round = 0; round < kRounds; ++round) {
    std::atomic<int> started = 0;
    std::vector<std::future<absl::Status>> clients;
    clients.reserve(kClients);
    for (int i = 0; i < kClients; ++i) {
      clients.push_back(std::async([&]() -> absl::Status {
        GB_ASSIGN_OR_RETURN(const auto client, client::Client::Connect({daemon.address()}));
        while (started++ < kSessionsInRound) GB_RETURN_IF_ERROR(UseSession(*client, repo));
        return absl::OkStatus();
      }));
    }
    for (auto& client : clients) Must(client.get());
    absl::SleepFor(absl::Seconds(15));  // gRPC retires its idle threads.
    sizes.push_back({ProcessFigure(daemon.pid(), "VmRSS"), OpenDescriptors(daemon.pid()),
                     ProcessFigure(daemon.pid(), "Threads")});
    std::cout << "after " << (round + 1) * kSessionsInRound * kCommandsInSession
              << " commands: " << sizes.back()[0] << " KiB, " << sizes.back()[1] << " descriptors, "
              << sizes.back()[2] << " threads" << std::endl;
  }
  CHECK(daemon.Owned().empty());
  CHECK(sizes.back()[0] <= sizes[0][0] * 115 / 100);
  CHECK(sizes.back()[1] <= sizes[0][1] + 2);
  CHECK(sizes.back()[2] <= sizes[0][2] + 2);
}

}  // namespace
}  // namespace glovebox::test
