#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "backend/sandbox/provider.h"

namespace glovebox::server {

// What must outlive the daemon, kept in state.json (see docs/formats.md). Every change is written
// before its call returns. Holds the state folder's lock. Thread-safe.
class StateFile : public Ledger {
 public:
  // Both are empty until the session belongs to a job.
  struct Lease {
    std::string task_id;
    int64_t expires = 0;  // Unix seconds, rounded up so that most calls need no write.
    bool operator==(const Lease&) const = default;
  };

  struct Contents {
    std::string owner;
    std::string task_id;     // The one task that a worker which is not shared serves.
    bool job_ended = false;  // That task is over.
    std::set<std::string> images;
    std::map<std::string, Lease> sessions;          // Those that may have resources.
    std::map<std::string, std::string> quarantine;  // Session id to what went wrong.
  };

  // Makes the folder and the file if need be. Fails if another daemon uses them.
  static absl::StatusOr<std::unique_ptr<StateFile>> Open(const std::string& folder);

  Contents Get() const;
  // QUARANTINED while any removal is unconfirmed.
  absl::Status CheckNotQuarantined() const;
  absl::Status AllowImage(const std::string& pin);
  absl::Status BindTask(const std::string& task_id);
  void EndJob();
  void RecordLeases(const v1::ListSessionsResponse& open);

  absl::Status Opening(const std::string& session_id) override;
  void Removed(const std::string& session_id) override;
  void Unconfirmed(const std::string& session_id, const absl::Status& why) override;

 private:
  StateFile(std::string path, Fd lock, Contents contents)
      : path_(std::move(path)), lock_(std::move(lock)), contents_(std::move(contents)) {}
  // The change holds in memory even if it cannot be written.
  absl::Status Change(const std::function<void(Contents&)>& change);

  const std::string path_;
  const Fd lock_;
  mutable std::mutex mutex_;
  Contents contents_;
};

}  // namespace glovebox::server
