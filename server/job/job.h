#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "backend/sandbox/limits.h"
#include "server/audit/log.h"
#include "server/job/tunnel.h"
#include "server/state/file.h"

namespace glovebox::server {

// Why a job stops one of its commands.
struct Stop {
  v1::Limit limit = v1::LIMIT_UNSPECIFIED;
  std::string reason;
};

// One task's deadline, lease and budgets. It runs, then ends for good, and then has its grace
// period. It never calls the engine, so nothing that stalls can delay its end. Thread-safe.
class Job {
 public:
  // `state` must outlive it.
  Job(std::string task_id, state::Job record, std::shared_ptr<audit::Log> log, state::File& state,
      const Limits& limits);

  const std::string& task_id() const { return task_id_; }
  bool unnamed() const { return unnamed_; }
  // Where its records start in the log, which tells it from its task's other jobs.
  int64_t audit_start() const { return audit_start_; }
  const std::shared_ptr<audit::Log>& log() const { return log_; }
  LlmTunnel& llm_tunnel() { return llm_tunnel_; }
  // Without its sessions.
  v1::JobStatus Status();

  // JOB_ENDED, with how, once it has.
  absl::Status CheckRunning();
  // Lock-free, and may be a moment behind.
  bool ended() const { return ended_; }
  // Starts the lease anew, unless the job has ended or the state cannot be saved.
  absl::Status Renew();
  // Stops its commands and starts the grace period, unless it has ended already.
  void End(v1::JobState how);
  void SkipGrace();
  // Ends the job if its time is up. Returns when to call again.
  absl::Time KeepTime();
  bool GraceIsOver();

  // Takes one command from the budget. Until Discharge, `stop` may be called, with the job's lock
  // held, when the job ends or a budget is spent.
  absl::Status Enlist(const std::string& command_id, std::function<void(const Stop&)> stop);
  void Charge(absl::Duration cpu_time, uint64_t output_bytes);
  // A command that never ran is given back.
  void Discharge(const std::string& command_id, bool ran);
  absl::Status AwaitCommands(const Deadline& deadline);

  // Writes the job to the state file, if it has changed.
  absl::Status Save();
  // Takes it out of the state file, for good.
  void Forget();

 private:
  absl::Status CheckRunningLocked();
  void EndLocked(v1::JobState how, absl::Time when);
  // Why no more commands may run, if a budget that they use up as they go is spent.
  std::optional<Stop> SpentLocked() const;
  absl::Status SaveLocked();

  const std::string task_id_;
  const bool unnamed_;
  const int64_t audit_start_;
  const std::shared_ptr<audit::Log> log_;
  state::File& state_;
  const int64_t audit_bytes_;
  std::atomic<bool> ended_;
  LlmTunnel llm_tunnel_;

  std::mutex mutex_;
  std::condition_variable changed_;
  state::Job record_;
  absl::Time saved_expiry_;
  bool unsaved_ = true;
  bool forgotten_ = false;
  std::map<std::string, std::function<void(const Stop&)>> commands_;
};

}  // namespace glovebox::server
