#include "backend/init/spool.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "backend/base/paths.h"

namespace glovebox::init {

absl::StatusOr<Spool> Spool::Create(const wire::Log& log) {
  Spool spool;
  spool.log_ = log;
  std::error_code found_below;
  std::filesystem::create_directories(std::string(ParentOf(log.path())), found_below);
  GB_ASSIGN_OR_RETURN(
      spool.file_, Open(log.path(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK, 0644));
  if (struct stat info{}; fstat(spool.file_.get(), &info) == 0 && S_ISREG(info.st_mode))
    return spool;
  return Error(Reason::kWrongFileType, "the log ", Quoted(log.path()),
               " is not a regular file; name another");
}

absl::string_view Spool::Add(absl::string_view bytes) {
  absl::string_view left = bytes.substr(0, written_ == total_ ? log_.max_bytes() - written_ : 0);
  // After a failure nothing more is written, so that the file has no gap.
  for (ssize_t count = 0;
       !left.empty() && (count = write(file_.get(), left.data(), left.size())) > 0;) {
    written_ += static_cast<uint64_t>(count);
    left.remove_prefix(static_cast<size_t>(count));
  }
  const absl::string_view head =
      bytes.substr(0, log_.head_bytes() - std::min(total_, log_.head_bytes()));
  total_ += bytes.size();
  absl::StrAppend(&tail_, bytes.substr(head.size()));
  if (tail_.size() > 2 * log_.tail_bytes()) tail_.erase(0, tail_.size() - log_.tail_bytes());
  return head;
}

std::string Spool::Finish(wire::End& end) {
  end.set_log_bytes(written_);
  end.set_log_dropped_bytes(total_ - written_);
  tail_.erase(0, tail_.size() - std::min<size_t>(tail_.size(), log_.tail_bytes()));
  const uint64_t skipped = total_ - std::min(total_, log_.head_bytes()) - tail_.size();
  if (skipped == 0) return tail_;
  return absl::StrCat("\n[glovebox: ", skipped, " bytes are not shown; see ", Quoted(log_.path()),
                      "]\n", tail_);
}

}  // namespace glovebox::init
