// Each fault at each Engine call of a whole job.
#include <csignal>
#include <future>
#include <iostream>
#include <regex>

#include "tests/faults/whole_job.h"
#include "tests/support/engine_proxy.h"

namespace glovebox::test {
namespace {

using Fault = EngineProxy::Fault;

// A call with what varies between jobs taken out, such as "POST /containers/files/start".
std::string KindOf(const EngineProxy::Call& call) {
  static const std::regex varying(
      R"(/v1\.\d+|sbx-[0-9a-f]{32}-|-[0-9a-f]{12}\b|sha256%3A\w+|[0-9a-f]{64}|[?&](all|filters|stream|force)=.*| HTTP.*)");
  return std::regex_replace(call.line, varying, "");
}

// Spoils the `nth` call of one kind, and counts them all. Calls overlap, so their order in the
// whole job is not fixed, but their order within a kind nearly is.
class Saboteur {
 public:
  explicit Saboteur(EngineProxy& proxy, std::string kind = "", int nth = 0,
                    Fault fault = Fault::kNone)
      : proxy_(proxy) {
    proxy.SetHook([state = state_, kind = std::move(kind), nth, fault](EngineProxy::Call& call) {
      const std::string seen = KindOf(call);
      const std::lock_guard lock(state->mutex);
      if (state->counts[seen]++ == nth && seen == kind) call.fault = fault;
      return std::nullopt;
    });
  }
  ~Saboteur() { proxy_.SetHook(nullptr); }

  std::map<std::string, int> counts() const {
    const std::lock_guard lock(state_->mutex);
    return state_->counts;
  }

 private:
  struct State {
    std::mutex mutex;
    std::map<std::string, int> counts;
  };
  EngineProxy& proxy_;
  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

TEST_CASE(
    "Promises 6 and 7 hold when any Engine call of a job fails, stalls, is cut or loses its reply",
    "[sweep]") {
  EngineProxy proxy;
  Daemon daemon({.engine = proxy.address(), .engine_keys = "call_timeout = 3\npool_size = 1"});
  std::map<std::string, int> calls;
  {
    const Saboteur counter(proxy);
    REQUIRE(WholeJob().Run(daemon.client(), false).AllOk());
    calls = counter.counts();
  }
  REQUIRE(calls.size() >= 18);

  const std::map<Fault, const char*> faults = {{Fault::kFail, "fails"},
                                               {Fault::kStall, "stalls"},
                                               {Fault::kCut, "is cut"},
                                               {Fault::kLose, "loses its reply"}};
  int turn = 0;
  int jobs = 0;
  int spoilt = 0;
  int failed = 0;
  for (const auto& [kind, count] : calls) {
    for (int nth = 0; nth < count; ++nth, ++turn) {
      for (const auto& [fault, name] : faults) {
        INFO("call " << nth + 1 << " of `" << kind << "` " << name);
        WholeJob job;
        std::optional<Saboteur> saboteur(std::in_place, proxy, kind, nth, fault);
        auto running = std::async([&] { return job.Run(daemon.client(), false); });
        if (running.wait_for(std::chrono::seconds(90)) != std::future_status::ready) {
          daemon.Stop(SIGKILL);
          FAIL("the job hung");
        }
        const WholeJob::Report report = running.get();
        spoilt += saboteur->counts()[kind] > nth ? 1 : 0;
        saboteur.reset();
        // A stalled call takes effect late, so only otherwise can a close know that it is the last
        // word.
        if (report.closed && report.closed->ok() && fault != Fault::kStall) {
          CHECK(Resources({{"ai.codenib.sandbox", report.created->session_id()}}).empty());
        }
        REQUIRE(Eventually([&] { return !proxy.HasFaultUnderWay(); }));
        WholeJob::CheckTruthful(report, daemon.client());
        WholeJob::CheckNothingLeft(daemon);
        ++jobs;
        failed += report.AllOk() ? 0 : 1;
      }
    }
  }
  std::cout << jobs << " jobs over " << turn << " calls: " << spoilt << " met their fault, and "
            << failed << " reported a failure\n";
  // A few calls, such as a pool's refill just before the close, do not happen in every job.
  CHECK(spoilt >= jobs * 3 / 4);
  CHECK(failed > 0);
}

}  // namespace
}  // namespace glovebox::test
