#include "backend/wire/listing.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "backend/base/fd.h"
#include "backend/base/paths.h"
#include "backend/wire/guest.pb.h"

namespace glovebox::wire {

absl::StatusOr<std::string> ListEntries(int folder, size_t offset, size_t limit) {
  constexpr size_t kMostNames = 1'000'000;
  GB_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder, kMostNames));
  Listing listing;
  size_t at = std::min(offset, names.size());
  for (size_t bytes = 0; at < std::min(names.size(), offset + limit) && bytes < kChunkBytes / 2;
       ++at) {
    Listing::Entry& entry = *listing.add_entries();
    entry.set_name(names[at]);
    struct stat info {};
    if (fstatat(folder, names[at].c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0) {
      entry.set_mode(info.st_mode);
      entry.set_size(static_cast<uint64_t>(info.st_size));
    }
    if (std::array<char, kMaxPathBytes> target{}; S_ISLNK(info.st_mode)) {
      readlinkat(folder, names[at].c_str(), target.data(), target.size() - 1);
      entry.set_link_target(target.data());
    }
    bytes += entry.ByteSizeLong();
  }
  listing.set_remaining(names.size() - at);
  return listing.SerializeAsString();
}

}  // namespace glovebox::wire
