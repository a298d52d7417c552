#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/base/fd.h"
#include "backend/sandbox/run.h"
#include "glovebox/v1/sessions.pb.h"

namespace glovebox {

// An image that has passed its gates.
struct Image {
  std::string id;
  std::string platform;
  std::vector<std::string> env;
};

// All that is fixed when a session's containers are created.
struct Shape {
  Image image;
  v1::Resources resources;  // Every field is set.
};

struct Source {
  ByteSource pack;
  std::string commit;
  std::vector<std::string> fingerprint_excludes;
};

struct Baseline {
  std::string tree;
  std::string fingerprint;
  uint64_t file_count = 0;
};

// Takes a streamed response one message at a time. An error ends the call.
template <typename Message>
using MessageSink = std::function<absl::Status(Message)>;

// One workspace and its containers. Requests arrive with their limits resolved. Thread-safe once
// bound. After Close, calls fail with SESSION_NOT_FOUND. Destruction closes it.
class Session {
 public:
  virtual ~Session() = default;

  virtual const std::string& id() const = 0;
  virtual const Shape& shape() const = 0;

  // Fills the workspace. Call it once, before the calls below; if it fails, close the session.
  virtual absl::StatusOr<Baseline> Bind(const Source& source, const Deadline& deadline) = 0;

  // In place of Bind, for a session from Provider::Reopen: replaces the earlier daemon's
  // containers, and keeps every file. If it fails, call it again or close the session.
  virtual absl::Status Recover() = 0;

  // Returns at once; the command may first wait for its turn. After an error, `observer` is unused.
  virtual absl::StatusOr<std::shared_ptr<Run>> Start(Command command,
                                                     std::shared_ptr<RunObserver> observer) = 0;

  virtual absl::Status ReadFile(const v1::ReadFileRequest& request, const Deadline& deadline,
                                const MessageSink<v1::ReadFileResponse>& sink) = 0;
  // The content is that of `request`, then all of `rest`. An error from `rest` writes nothing.
  virtual absl::StatusOr<v1::WriteFileResponse> WriteFile(v1::WriteFileRequest request,
                                                          const ByteSource& rest,
                                                          const Deadline& deadline) = 0;
  virtual absl::StatusOr<v1::GrepResponse> Grep(const v1::GrepRequest& request,
                                                const Deadline& deadline) = 0;
  virtual absl::StatusOr<v1::GlobResponse> Glob(const v1::GlobRequest& request,
                                                const Deadline& deadline) = 0;

  // Waits for running commands, and holds new ones back until the patch is made.
  virtual absl::Status GetDiff(const v1::GetDiffRequest& request, const Deadline& deadline,
                               const MessageSink<v1::GetDiffResponse>& sink) = 0;
  virtual absl::Status CollectArtifacts(const v1::CollectArtifactsRequest& request,
                                        const Deadline& deadline,
                                        const MessageSink<v1::CollectArtifactsResponse>& sink) = 0;

  // Kills the commands and removes everything. OK only once that is confirmed. Safe to repeat.
  virtual absl::Status Close() = 0;
};

}  // namespace glovebox
