// Snapshots on the control plane, where they are only ever bytes with a digest.
#pragma once

#include <optional>
#include <string>

#include "client/lib/client.h"

namespace glovebox::provision {

// Writes the session's snapshot to a new file of mode 0600, all at once, and returns its digest.
absl::StatusOr<std::string> SaveSnapshot(client::Client& client, const std::string& session_id,
                                         const std::string& path, uint64_t max_bytes);
// Refuses a file that does not have the digest.
absl::StatusOr<Fd> OpenSnapshot(const std::string& path, const std::string& sha256);
// `sha256` may be empty, to take the file as it is.
absl::Status LoadSnapshot(client::Client& client, const std::string& session_id,
                          const std::string& path, const std::string& sha256);

// A folder of snapshots by digest, and of digests by key. Jobs may share it, even at once.
class SnapshotStore {
 public:
  explicit SnapshotStore(std::string folder) : folder_(std::move(folder)) {}

  // The digest of the key's snapshot, if the store has that.
  std::optional<std::string> Find(const std::string& key) const;
  std::string PathOf(const std::string& digest) const {
    return folder_ + "/sha256/" + digest + ".tar.zst";
  }
  // Returns its digest.
  absl::StatusOr<std::string> Save(client::Client& client, const std::string& session_id,
                                   const std::string& key, uint64_t max_bytes) const;
  void Forget(const std::string& key) const;

 private:
  const std::string folder_;
};

}  // namespace glovebox::provision
