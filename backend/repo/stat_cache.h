#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"

namespace glovebox::repo {

// Remembers which workspace files equalled the baseline, so that a snapshot need not read them.
// It relies on ctime, which a command cannot set. Nothing may write to the workspace between a
// Record and the next Seal.
class StatCache {
 public:
  void Record(const std::string& path, const struct stat& info);
  // For a file that is known to be unchanged by other means.
  void Trust(const std::string& path, const struct stat& info) { sealed_[path] = StampOf(info); }
  // Marks the moment from which files may change again.
  void Seal();
  bool Unchanged(const std::string& path, const struct stat& info) const;

 private:
  struct Stamp {
    ino_t inode;
    off_t size;
    int64_t ctime_nanos;
    bool operator==(const Stamp&) const = default;
  };
  static Stamp StampOf(const struct stat& info);

  absl::flat_hash_map<std::string, Stamp> sealed_;
  absl::flat_hash_map<std::string, Stamp> recorded_;
};

}  // namespace glovebox::repo
