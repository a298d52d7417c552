#pragma once

#include <string>
#include <utility>

#include "backend/base/status.h"

namespace glovebox::mcp {

// Where a server keeps its session's patch. Clients start a server anew with the same arguments, so
// the file may hold another run's work, which is never lost. Not thread-safe.
class PatchFile {
 public:
  explicit PatchFile(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  // Another run's patch stays if `patch` is empty, and else gets the name PATH.N, which is
  // returned.
  absl::StatusOr<std::string> Save(const std::string& patch);

 private:
  const std::string path_;
  std::string saved_;
};

}  // namespace glovebox::mcp
