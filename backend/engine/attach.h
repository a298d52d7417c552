// A container's standard streams, as the engine's attach call carries them.
#pragma once

#include <string>

#include "backend/base/deadline.h"
#include "backend/base/fd.h"

namespace glovebox::engine {

// Separates the engine's multiplexed stream. It holds at most one header, whatever it is fed.
class Demultiplexer {
 public:
  // Appends the stdout in `bytes` to `out`, and their stderr to `err`. An error is final.
  absl::Status Feed(absl::string_view bytes, std::string& out, std::string& err);

 private:
  std::string header_;
  size_t left_ = 0;  // Of the current frame's payload.
  bool is_stdout_ = false;
};

// Owns an attach connection. Closing it closes the container's stdin. Not thread-safe.
class Attachment {
 public:
  // `target` is the attach call's path and query.
  static absl::StatusOr<Attachment> Open(const std::string& socket, const std::string& target,
                                         const Deadline& deadline);

  // Non-blocking: poll it, write to it for stdin, and read through Receive.
  int fd() const { return connection_.get(); }
  // Appends the stdout that has arrived, without waiting. CONTAINER_FAILED at the stream's end,
  // with the start of what the container wrote to stderr.
  absl::Status Receive(std::string& out);

 private:
  Fd connection_;
  std::string early_;  // What came with the HTTP response.
  Demultiplexer demultiplexer_;
  std::string stderr_;
};

}  // namespace glovebox::engine
