#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "backend/sandbox/limits.h"
#include "backend/sandbox/session.h"

namespace glovebox::server {

// One task's sessions, with the lease and the budget that they share. Thread-safe.
class Job {
 public:
  // Keeps the job from expiring while a call is under way, and renews its lease afterwards.
  class Hold {
   public:
    explicit Hold(std::shared_ptr<Job> job);
    Hold(Hold&&) = default;
    Hold& operator=(Hold&&) = delete;
    ~Hold();
    Job* operator->() const { return job_.get(); }

   private:
    std::shared_ptr<Job> job_;
  };

  Job(std::string task_id, const Limits& limits);

  const std::string& task_id() const { return task_id_; }
  bool Expired() const;
  // Takes one command from the budget.
  absl::Status SpendCommand();
  void RefundCommand();

  void Add(std::shared_ptr<Session> session, const std::string& commit);
  // Null if the job has no such session.
  std::shared_ptr<Session> Find(const std::string& session_id) const;
  void Forget(const std::string& session_id);
  std::vector<v1::SessionSummary> Sessions() const;

 private:
  struct Member {
    std::shared_ptr<Session> session;
    std::string commit;
    absl::Time created;
  };

  const std::string task_id_;
  const absl::Duration lease_;
  const int64_t most_commands_;
  mutable std::mutex mutex_;
  absl::Time expiry_;
  int holds_ = 0;
  int64_t commands_ = 0;
  std::map<std::string, Member> members_;
};

}  // namespace glovebox::server
