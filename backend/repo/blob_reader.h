#pragma once

#include <optional>
#include <string>

#include "backend/repo/git.h"

namespace glovebox::repo {

// Reads many small blobs quickly, for one thread. libgit2 lets one thread at a time inflate from a
// database, and checks each object with a SHA-1 that is several times slower than OpenSSL's, as it
// also looks for collisions. The store does that anyway, as it indexes a pack.
class BlobReader {
 public:
  explicit BlobReader(const Repository& repository);

  // Checked against its id. Nothing on any failure, which StreamBlob can then explain.
  std::optional<std::string> Read(const git_oid& id);

 private:
  GitPtr<git_odb, git_odb_free> odb_;
};

}  // namespace glovebox::repo
