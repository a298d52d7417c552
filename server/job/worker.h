#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "backend/sandbox/provider.h"
#include "backend/sandbox/waivers.h"
#include "server/job/job.h"
#include "server/job/state_file.h"
#include "server/job/uploads.h"

namespace glovebox::server {

// What the operator allows.
struct Policy {
  Waivers waivers;
  Limits limits;
  std::vector<std::string> images;
  bool allow_image_add = false;
};

// A session for the length of one call.
struct SessionUse {
  Job::Hold job;
  std::shared_ptr<Session> session;
};

// The daemon's jobs, and the rules for starting and ending them. It knows neither gRPC nor
// Docker. Thread-safe. `provider` and `state` must outlive it.
class Worker {
 public:
  Worker(Policy policy, Provider& provider, StateFile& state, const std::string& upload_folder);

  const Limits& limits() const { return policy_.limits; }

  // OK if a session could be created now; otherwise why not.
  absl::Status Readiness();
  v1::GetCapabilitiesResponse Capabilities(bool recheck);

  absl::StatusOr<v1::AddImageResponse> AddImage(const ByteSource& archive,
                                                const Deadline& deadline);
  absl::StatusOr<v1::UploadSourceResponse> UploadSource(const ByteSource& pack);
  absl::StatusOr<v1::CreateSessionResponse> CreateSession(const v1::CreateSessionRequest& request,
                                                          const Deadline& deadline);
  v1::ListSessionsResponse ListSessions();
  absl::StatusOr<SessionUse> Use(const std::string& session_id);
  // Starts a command, at the job's expense.
  absl::StatusOr<std::shared_ptr<Run>> Start(const SessionUse& use, Command command);
  absl::StatusOr<v1::CloseSessionResponse> CloseSession(const std::string& session_id);

  absl::StatusOr<v1::FinishJobResponse> FinishJob(std::string task_id);
  // Whether this worker serves one job, and that was finished or its lease ran out.
  bool JobEnded();
  // Whether it has never had a session.
  bool Unused();

  // Call it every second or two, from one thread: ends expired jobs and uploads, and removes what
  // an earlier daemon, or a removal that could not be confirmed, left behind.
  void Tidy();
  // Refuses new sessions and closes all. Fails if a removal could not be confirmed.
  absl::Status Shutdown();

 private:
  // Why no job can start, whatever the gates say.
  absl::Status Openness() const;
  bool shared() const { return policy_.waivers.Has(Waiver::kSharedWorker); }
  std::vector<std::string> Allowlist() const;
  absl::StatusOr<Shape> ShapeFor(const v1::CreateSessionRequest& request);
  absl::Status CheckTaskLocked(const std::string& task_id) const;
  // Counts one more session in, before it is made.
  absl::Status Reserve(const std::string& task_id);
  absl::Status Adopt(const std::shared_ptr<Session>& session, const std::string& task_id,
                     const std::string& commit);

  const Policy policy_;
  Provider& provider_;
  StateFile& state_;
  Uploads uploads_;
  // Tidy's own.
  std::set<std::string> inherited_;  // An earlier daemon's sessions.
  absl::Time next_sweep_;

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Job>> jobs_;        // By task id.
  std::map<std::string, std::shared_ptr<Job>> by_session_;  // By session id.
  int64_t creating_ = 0;
  bool stopping_ = false;
};

}  // namespace glovebox::server
