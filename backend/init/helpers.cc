#include "backend/init/helpers.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "absl/strings/numbers.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "backend/base/fd.h"
#include "backend/base/lines.h"

namespace glovebox::init {
namespace {

absl::Status Read(const std::string& path, const LineRequest& request) {
  const auto not_a_file = [&] {
    return Error(
        Reason::kWrongFileType, Quoted(path),
        " is a folder, a special file or the kernel's; name a regular file, or use a command");
  };
  struct stat info {};
  if (stat(path.c_str(), &info) == 0 && !S_ISREG(info.st_mode)) return not_a_file();
  GB_ASSIGN_OR_RETURN(const Fd file, Open(path, O_RDONLY | O_NONBLOCK));
  struct statfs filesystem {};
  if (fstat(file.get(), &info) != 0 || !S_ISREG(info.st_mode) ||
      fstatfs(file.get(), &filesystem) != 0)
    return not_a_file();
  // Their files have no true size.
  for (const int64_t type :
       {PROC_SUPER_MAGIC, SYSFS_MAGIC, CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC}) {
    if (filesystem.f_type == type) return not_a_file();
  }
  GB_ASSIGN_OR_RETURN(LineRange range,
                      SeekToLines(file.get(), static_cast<uint64_t>(info.st_size), request, path));
  for (std::string part = absl::StrCat(info.st_size, " ", range.remaining_lines, "\n");
       !part.empty(); range.size -= part.size()) {
    GB_RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, part));
    GB_ASSIGN_OR_RETURN(part, ReadSome(file.get(), std::min<uint64_t>(range.size, kChunkBytes)));
  }
  return absl::OkStatus();
}

absl::Status Run(const std::vector<std::string>& words) {
  if (LineRequest lines;
      words.size() == 5 && words[0] == "read" && absl::SimpleAtoi(words[2], &lines.offset) &&
      absl::SimpleAtoi(words[3], &lines.limit) && absl::SimpleAtoi(words[4], &lines.max_bytes)) {
    return Read(words[1], lines);
  }
  if (words.size() == 1 && words[0] == "survey")
    return WriteAll(STDOUT_FILENO, SurveyImage().SerializeAsString());
  if (words.size() == 2 && words[0] == "trial")
    return WriteAll(STDOUT_FILENO, TryImage(words[1]).SerializeAsString());
  return Error(Reason::kBadRequest, "this runs only as PID 1 of a container");
}

}  // namespace

int RunHelper(const std::vector<std::string>& words) {
  const absl::Status status = Run(words);
  if (status.ok()) return 0;
  WriteAll(STDERR_FILENO, absl::StrCat(ReasonName(status), " ", status.message())).IgnoreError();
  return 1;
}

}  // namespace glovebox::init
